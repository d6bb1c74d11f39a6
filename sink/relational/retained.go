package relational

import (
	"strconv"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/sink/driver"
)

// compileRetained returns the condition that a row t belongs to a dropped or detached partition, or "" if none does.
func compileRetained(dialect *Dialect, removal *driver.Removal) string {
	return removal.CompileRetained(driver.BoundFormat{
		FormatColumn: func(column driver.TableColumn) string {
			name := "t." + dialect.Quote(column.Name)
			if column.DataType.Class == driver.ClassOther {
				return "CONCAT(" + name + ")" // an enum in the target may lack a bound's label
			}
			return name
		},
		FormatValue: func(column driver.TableColumn, kind envelope.Kind, value envelope.Value) string {
			return formatPartitionBound(dialect, column.DataType, kind, value)
		},
	})
}

// formatPartitionBound returns the literal of value, or "" if a column of type t cannot be compared with it.
func formatPartitionBound(dialect *Dialect, t *driver.ColumnType, kind envelope.Kind, value envelope.Value) string {
	isTime := kind == envelope.Date || kind == envelope.Timestamp || kind == envelope.Instant
	switch {
	case kind == envelope.Bool && (t.Class == driver.ClassBoolean || isExactNumeric(t)):
		return strconv.FormatBool(value.Bool())
	case kind == envelope.Int && isExactNumeric(t):
		return strconv.FormatInt(value.Int(), 10)
	case kind == envelope.Decimal && isExactNumeric(t):
		return string(value.Bytes())
	case kind == envelope.Text && (t.Class == driver.ClassText || t.Class == driver.ClassOther):
		return dialect.Literal(string(value.Bytes()))
	case isTime && hasDate(t):
		if t.IsFinite && value.Int() < t.Min {
			value = envelope.TimeValue(t.Min, 0, 0)
		} else if t.IsFinite && value.Int() > t.Max {
			value = envelope.TimeValue(t.Max, 999_999_000, 0)
		}
		return dialect.formatTimestamp(value)
	}
	return ""
}
