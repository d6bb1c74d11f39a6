package mysql

import (
	"context"
	"strings"

	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/relational"
)

// scanner implements [relational.Scanner].
type scanner struct{ executor *executor }

func (s *scanner) SelectExpression(column *relational.Column) string {
	switch {
	case column.Type.Class == driver.ClassBytes:
		return `CONCAT('\\x', LOWER(HEX(` + column.Name + ")))"
	case column.Type.Class == driver.ClassFloat:
		return column.Name + " * 1e0" // a FLOAT prints only six digits
	case strings.HasPrefix(column.Type.SQL, "bit") || strings.Contains(column.Type.SQL, "zerofill"):
		return column.Name + " + 0"
	}
	return column.Name
}

// KeyLiteral does not quote a number, which would then be compared as a float.
func (s *scanner) KeyLiteral(column *relational.Column, text string) string {
	switch column.Type.Class {
	case driver.ClassInteger, driver.ClassDecimal:
		if strings.Trim(text, "-.0123456789") == "" {
			return text
		}
	case driver.ClassBytes:
		return "UNHEX(" + quoteLiteral(strings.TrimPrefix(text, `\x`)) + ")"
	case driver.ClassText, driver.ClassDate, driver.ClassTime, driver.ClassTimestamp, driver.ClassInstant:
		return quoteLiteral(text)
	}
	return ""
}

func (s *scanner) Scan(ctx context.Context, query string, _ bool, yield func([][]byte) error) error {
	return s.executor.streamRows(ctx, query, yield)
}
