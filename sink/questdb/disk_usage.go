package questdb

import (
	"context"
	"strconv"
	"strings"

	"github.com/rs/zerolog"

	"github.com/walclock/walclock/sink/driver"
)

// QuestDB reserves a page of disk for each file of each table that it has open for writing, however few its rows.
// Only the server's configuration can change that, and it does not report its free space.

const (
	pageSizeSetting = "cairo.writer.data.append.page.size"
	pageSizeRemedy  = "set " + pageSizeSetting + "=1M in QuestDB's server.conf and restart it"
	// A default page is 16 MB, so this is about twenty tables of ten columns.
	warningThresholdBytes = 8 << 30
)

// diskUsageEstimator sums the disk space that a session's tables reserve.
type diskUsageEstimator struct {
	client                   *client
	isCounted                map[string]bool
	pageBytes, reservedBytes int64
}

// addTable adds table to the estimate, and warns once, before rows are written, when it reaches warningThresholdBytes.
func (e *diskUsageEstimator) addTable(ctx context.Context, table *driver.Table) error {
	t := table.TimeSeries
	if e.isCounted == nil {
		rows, err := e.client.query(ctx,
			"SELECT value FROM (SHOW PARAMETERS) WHERE property_path = "+quoteLiteral(pageSizeSetting))
		if len(rows) > 0 {
			e.pageBytes = parseSize(rows[0][0].text)
		} else if ctx.Err() != nil {
			return err // otherwise the user may not see the settings
		}
		e.isCounted = map[string]bool{}
	}
	if e.isCounted[t.Name] || e.reservedBytes >= warningThresholdBytes || e.pageBytes <= 1<<20 {
		return nil
	}
	fileCount := len(table.Columns) + len(t.SystemColumns)
	for _, c := range table.Columns {
		if c.Type == "VARCHAR" || c.Type == "STRING" {
			fileCount++
		}
	}
	e.isCounted[t.Name] = true
	e.reservedBytes += int64(fileCount) * e.pageBytes
	if e.reservedBytes >= warningThresholdBytes {
		zerolog.Ctx(ctx).Warn().Msgf("QuestDB reserves %d GB of disk for the first %d tables, "+
			"and more for each further table: unless it has that disk space, %s",
			e.reservedBytes>>30, len(e.isCounted), pageSizeRemedy)
	}
	return nil
}

// parseSize reads a number of bytes such as 16777216, 256K or 16M.
func parseSize(text string) int64 {
	digits := strings.TrimRight(text, "kKmMgG")
	n, _ := strconv.ParseInt(digits, 10, 64)
	return n << map[string]int{"K": 10, "M": 20, "G": 30}[strings.ToUpper(text[len(digits):])]
}
