package verify

import (
	"context"
	"time"

	"github.com/walclock/walclock/cdc/request"
	"github.com/walclock/walclock/cdc/snapshot"
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/config/connectors"
	"github.com/walclock/walclock/internal/rulecheck"
	"github.com/walclock/walclock/sink"
	"github.com/walclock/walclock/sink/mapping"
	"github.com/walclock/walclock/transform"
)

// session holds the connections and the transform chain for comparing one source connector with one sink.
type session struct {
	options Options
	source  *connectors.Source
	sink    *connectors.Sink

	sourceReader *snapshot.TableReader
	requester    *request.Requester
	zones        serverZones
	chain        transform.Chain
	// mapper maps source rows to target tables on its own connection, while targetReader scans the target's rows.
	mapper       *sink.TableReader
	targetReader *sink.TableReader
	// refreshedAt is when both last reloaded the target's catalog.
	refreshedAt time.Time
	// blockedReason, unless empty, is why a wait for the pipeline has failed. No later wait is attempted.
	blockedReason string
}

func (s *session) open(ctx context.Context) (err error) {
	s.sourceReader, err = snapshot.NewTableReader(ctx, *s.source.Capture, s.source.CheckpointReader)
	if err != nil {
		return err
	}
	s.requester = request.NewRequester(s.source.Capture, s.readSourceCheckpoint)
	s.zones = serverZones{query: func(query string, arguments ...any) ([]int32, error) {
		return s.sourceReader.QueryIntegers(ctx, query, arguments...)
	}}
	chain := transform.Chain{useServerZones(s.source.Chain, &s.zones)}
	if s.sink.Source == nil {
		chain = append(chain, brokerStep{s.sink.Reader.Subscribes})
	}
	s.chain = flattenChain(append(chain, useServerZones(s.sink.Chain, &s.zones)))
	s.mapper, err = sink.NewTableReader(ctx, s.sink.Writer, s.sink.Database)
	if err != nil {
		return err
	}
	if err := s.loadRules(ctx); err != nil {
		return err
	}
	s.targetReader, err = sink.NewTableReader(ctx, s.sink.Writer, s.sink.Database)
	return err
}

// loadRules makes both connectors' rules apply to the renamed tables and columns that the pipeline has followed.
func (s *session) loadRules(ctx context.Context) error {
	checkpoint, err := s.mapper.ReadCheckpoint(ctx)
	if err != nil {
		return err
	}
	err = rulecheck.LoadSink(s.sink, checkpoint)
	if err != nil || s.sink.Source != nil {
		return err
	}
	return rulecheck.LoadPublisher(ctx, s.source)
}

// readSourceCheckpoint reads the source connector's checkpoint, which is in the target unless there is a broker.
func (s *session) readSourceCheckpoint(ctx context.Context) (envelope.Checkpoint, error) {
	if s.sink.Source == nil {
		return s.source.ReadCheckpoint(ctx)
	}
	return s.targetReader.ReadCheckpoint(ctx)
}

// refreshCatalog loads the tables and columns that the pipeline has created since the previous call.
func (s *session) refreshCatalog(ctx context.Context) error {
	for _, reader := range []*sink.TableReader{s.mapper, s.targetReader} {
		if err := reader.Refresh(ctx); err != nil {
			return err
		}
	}
	s.refreshedAt = time.Now()
	return nil
}

func (s *session) reopen(ctx context.Context) error {
	s.close()
	return s.open(ctx)
}

func (s *session) close() {
	if s.sourceReader != nil {
		s.sourceReader.Close()
	}
	for _, reader := range []*sink.TableReader{s.mapper, s.targetReader} {
		if reader != nil {
			reader.Close()
		}
	}
	s.sourceReader = nil
	s.mapper = nil
	s.targetReader = nil
}

// forEachExpectedRow yields the row schema of the table's control event with nil values, and then the rows that the
// target should have. Unless sourceKey is nil, it holds each row's untransformed key during the call to yield.
func (s *session) forEachExpectedRow(
	ctx context.Context,
	table *snapshot.CapturedTable,
	options snapshot.ReadOptions,
	sourceKey *envelope.Value,
	yield func(*mapping.RowSchema, []envelope.Value) error,
) error {
	chain := s.chain
	if sourceKey != nil {
		chain = append(transform.Chain{copyKeyStep{sourceKey}}, chain...)
	}
	return s.mapper.MapRows(ctx, chain.Apply(s.sourceReader.ReadRows(table, options)), yield)
}
