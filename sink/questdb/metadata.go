package questdb

import (
	"context"

	"github.com/walclock/walclock/sink/driver"
)

// metadataBuffer reads table metadata, and buffers its writes until the next row, checkpoint or read.
type metadataBuffer struct {
	client       *client
	pendingLines []byte
}

// load returns the entries of connector, or every connector's entries for target if connector is "".
func (m *metadataBuffer) load(ctx context.Context, connector, target string) ([]driver.TableMetadata, error) {
	if err := m.flush(ctx); err != nil {
		return nil, err
	}
	where := "connector = " + quoteLiteral(connector)
	if connector == "" {
		where = "target = " + quoteLiteral(target)
	}
	rows, err := m.client.queryApplied(ctx, metadataTable,
		"SELECT connector, target, source, state FROM "+metadataTable+" WHERE state <> '' AND "+where)
	var metadata []driver.TableMetadata
	for _, row := range rows {
		metadata = append(metadata, driver.TableMetadata{
			Connector: row[0].text, Target: row[1].text, Source: row[2].text, State: row[3].text,
		})
	}
	return metadata, err
}

func (m *metadataBuffer) enqueue(entry driver.TableMetadata) {
	m.pendingLines = appendMetadataLine(m.pendingLines, metadataTable,
		newTextField("target", entry.Target), newTextField("connector", entry.Connector),
		newTextField("source", entry.Source), newTextField("state", entry.State))
}

func (m *metadataBuffer) flush(ctx context.Context) error {
	if len(m.pendingLines) == 0 {
		return nil
	}
	lines := m.pendingLines
	m.pendingLines = nil
	return m.client.postLines(ctx, lines)
}
