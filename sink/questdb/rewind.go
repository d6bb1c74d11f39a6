package questdb

import (
	"context"
	"fmt"

	"github.com/rs/zerolog"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/sink/driver"
)

// rewinder implements [driver.Rewinder].
type rewinder struct {
	client    *client
	views     *viewManager
	unapplied tableSet
}

// Rewind renames a table whose rows would permanently take precedence over the snapshot's, and creates an empty one.
func (r *rewinder) Rewind(ctx context.Context, table *driver.Table, to envelope.Position) (bool, error) {
	t := table.TimeSeries
	if !t.SystemColumns[lsnColumn] {
		return false, nil
	}
	laterRows, err := r.client.queryApplied(ctx, t.Name,
		fmt.Sprintf("SELECT 1 FROM %s WHERE %s > %d LIMIT 1", quoteIdentifier(t.Name), lsnColumn, uint64(to.LSN)))
	if len(laterRows) == 0 {
		return false, err
	}
	suffix := fmt.Sprint("_before_", t.ID)
	archiveName := driver.TruncateName(t.Name, maxNameBytes-len(suffix)) + suffix
	if err := r.client.execDDL(ctx,
		fmt.Sprintf("RENAME TABLE %s TO %s", quoteIdentifier(t.Name), quoteIdentifier(archiveName))); err != nil {
		return false, err
	}
	zerolog.Ctx(ctx).Warn().Str("table", t.Name).Str("moved_to", archiveName).
		Msg("the source's LSN is below the table's, as on a new cluster, so the table is rebuilt from the snapshot")
	delete(r.unapplied, t.Name)
	delete(r.views.queriesByTable, t.Name)
	defer r.client.closeConnections() // open connections would continue to write to the renamed table
	return true, r.client.execDDL(ctx,
		fmt.Sprintf("CREATE TABLE %s (LIKE %s)", quoteIdentifier(t.Name), quoteIdentifier(archiveName)))
}
