package sink

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/rs/zerolog"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/mapping"
	"github.com/walclock/walclock/sink/schema"
)

// valueChecker finds the values that the target cannot hold, because a database may round or truncate them silently.
type valueChecker struct {
	// writesNull is true if such a value becomes NULL in a nullable column. nulledCount, if not nil, counts them.
	writesNull  bool
	nulledCount *atomic.Int64
}

// checkValues returns a [driver.RowError] if group.Change has an unrepresentable value that cannot become NULL.
func (c valueChecker) checkValues(ctx context.Context, group *schema.WriteGroup) error {
	change := &group.Change
	for index := range change.Columns {
		column := &change.Columns[index]
		if column.Check == nil {
			continue
		}
		if err := c.checkColumn(ctx, group, column, change.Deletes); err != nil {
			return err
		}
		if err := c.checkColumn(ctx, group, column, change.Rows); err != nil {
			return err
		}
	}
	return nil
}

func (c valueChecker) checkColumn(
	ctx context.Context, group *schema.WriteGroup, column *driver.BoundColumn, rows []*driver.Row,
) error {
	isNullable := !column.IsKey && !column.Target.NotNull
	for _, row := range rows {
		value := row.Values[column.Index]
		if !value.HasData() {
			continue
		}
		cause := column.Check(value)
		if cause == nil {
			continue
		}
		cause.Column = column.Name
		if !c.writesNull || !isNullable {
			return newUnrepresentableError(cause, group.Table.Name, column.Target.Name, isNullable)
		}
		row.Values[column.Index] = envelope.Null()
		if c.nulledCount != nil && !row.IsDelete {
			c.nulledCount.Add(1)
		}
		if !group.HasLoggedNulls {
			group.HasLoggedNulls = true
			rowErr := mapping.WithRowContext(cause, row, group.Change.RowSchema.Name)
			zerolog.Ctx(ctx).Warn().Err(rowErr).Msg("storing NULL for values that the target cannot hold")
		}
	}
	return nil
}

func newUnrepresentableError(cause *errs.FatalError, table driver.TableName, column string, isNullable bool) error {
	if cause.Remedy == "" {
		cause.Remedy = fmt.Sprintf("give %s.%s a type that holds the value", table, column)
		if isNullable {
			cause.Remedy += ", or set walclock.unrepresentable=null to store NULL instead"
		}
	}
	return &driver.RowError{Fatal: cause}
}
