package postgres

import (
	"context"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/relational"
)

// scanSettings makes row security fail a query instead of hiding rows from it.
const scanSettings = "SET bytea_output = hex; SET row_security = off; SET max_parallel_workers_per_gather = 0; "

// scanner implements [relational.Scanner].
type scanner struct{ executor *executor }

// SelectExpression selects money as the plain digits that it was written in.
func (s *scanner) SelectExpression(column *relational.Column) string {
	switch column.Type.Base.OID {
	case moneyOID:
		return column.Name + "::numeric"
	case moneyArrayOID:
		return column.Name + "::numeric[]"
	}
	return column.Name
}

func (s *scanner) KeyLiteral(column *relational.Column, text string) string {
	mayBeUnparsable := column.Type.Class == driver.ClassOther && column.Type.Base.OID != pgtype.UUIDOID &&
		column.Schema.Origin.Type == ""
	if column.Type.Class == driver.ClassJSON || mayBeUnparsable {
		return ""
	}
	return quoteLiteral(text) + "::" + column.Type.Base.Name
}

func (s *scanner) Scan(ctx context.Context, query string, isFullScan bool, yield func([][]byte) error) error {
	settings := scanSettings
	if isFullScan {
		settings += "SET LOCAL enable_seqscan = on; "
	}
	results := s.executor.conn.Exec(ctx, settings+query)
	for results.NextResult() {
		rows := results.ResultReader()
		for rows.NextRow() {
			if err := yield(rows.Values()); err != nil {
				s.executor.Close() // otherwise the rest of the table would have to be read
				return err
			}
		}
	}
	return classifyError(results.Close())
}
