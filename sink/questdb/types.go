package questdb

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/relational"
)

const (
	maxDigits = 76
	// widestDecimal is for a numeric that QuestDB has no type for.
	widestDecimal = "DECIMAL(76,30)"
	// maxExactInDouble is the last of the integers that a DOUBLE holds without gaps.
	maxExactInDouble = 1 << 53
)

// MapColumnType depends only on the source's type, never on a value. INT reads its minimum as NULL, so an int4 needs a
// LONG, and BOOLEAN has no NULL, so a nullable boolean needs an INT.
func (e *schemaEditor) MapColumnType(
	_ context.Context, rowSchema *driver.RowSchema, column driver.Column,
) (string, error) {
	if isSystemColumn(column.Name) {
		return "", errs.QuestDBReservedColumn.Errorf(
			"the column name is reserved for a system column in QuestDB tables").WithColumn(column.Name).
			WithRemedy("rename the field with the ReplaceField transform")
	}
	schema := column.Schema
	isHistoryTable := isHistory(rowSchema)
	origin := relational.SourceType(schema)
	switch kind := schema.Kind; {
	case slices.Contains(e.symbols, column.Name):
		return "SYMBOL", nil
	case kind == envelope.Bool && schema.Optional && (isHistoryTable || !rowSchema.IsSchemaless):
		return "INT", nil
	case kind == envelope.Bool:
		return "BOOLEAN", nil
	case kind == envelope.Int && rowSchema.IsSchemaless && slices.Contains(e.doubles, column.Name):
		return "DOUBLE", nil
	case kind == envelope.Int && origin.Type == "int2" && isHistoryTable:
		return "INT", nil
	case kind == envelope.Int:
		return "LONG", nil
	case kind == envelope.Float && origin.Type == "float4" && isHistoryTable:
		return "FLOAT", nil
	case kind == envelope.Float:
		return "DOUBLE", nil
	case kind == envelope.Decimal:
		return chooseDecimalType(origin), nil
	case kind == envelope.Timestamp && schema.Origin.Type == "" && schema.Name == envelope.NameNanoTimestamp:
		return "TIMESTAMP_NS", nil
	case isDateOrTimestamp(kind):
		return "TIMESTAMP", nil
	case kind == envelope.Text && origin.Type == "uuid":
		return "UUID", nil
	case !isHistoryTable && countDimensions(schema) > 0:
		return "DOUBLE" + strings.Repeat("[]", countDimensions(schema)), nil
	}
	return "VARCHAR", nil
}

func isDateOrTimestamp(kind envelope.Kind) bool {
	return kind == envelope.Date || kind == envelope.Timestamp || kind == envelope.Instant
}

// supportsInList reports whether a column of a type can be searched with IN.
func supportsInList(sqlType string) bool {
	return sqlType == "INT" || sqlType == "LONG" || sqlType == "VARCHAR" || sqlType == "UUID"
}

func chooseDecimalType(origin envelope.Origin) string {
	if origin.Type == "money" {
		return "DECIMAL(38,8)"
	}
	// PostgreSQL's scale may be negative, or more than the precision.
	integerDigits := max(0, origin.Size-origin.Scale)
	scale := max(0, origin.Scale)
	if origin.Type != "numeric" || origin.Size <= 0 || integerDigits+scale > maxDigits {
		return widestDecimal
	}
	return fmt.Sprintf("DECIMAL(%d,%d)", integerDigits+scale, scale)
}

// countDimensions returns the dimension count of a numeric array, or 0 for any other schema.
func countDimensions(s *envelope.Schema) int {
	n := 0
	for ; s.Kind == envelope.Array; s = s.Elem {
		n++
	}
	if s.Kind != envelope.Float && s.Kind != envelope.Int {
		return 0
	}
	return n
}

// getDigitCounts returns the digits before and after the decimal point. ok is false unless sqlType is an integer or a
// decimal.
func getDigitCounts(sqlType string) (integerDigits, scale int, ok bool) {
	if _, err := fmt.Sscanf(sqlType, "DECIMAL(%d,%d)", &integerDigits, &scale); err == nil {
		return integerDigits - scale, scale, true
	}
	integerDigits, ok = map[string]int{"BYTE": 3, "SHORT": 5, "INT": 10, "LONG": 19}[sqlType]
	return integerDigits, 0, ok
}

// losslessConversions lists the pairs of old and new type whose conversion cannot fail.
var losslessConversions = []string{
	"BOOLEAN INT", "BOOLEAN LONG", "INT LONG", "INT DOUBLE", "FLOAT DOUBLE", "INT VARCHAR", "LONG VARCHAR",
	"UUID VARCHAR",
}

// WidenColumnType returns only conversions that preserve every stored value, since one that fails suspends the table.
func (e *schemaEditor) WidenColumnType(
	ctx context.Context, rowSchema *driver.RowSchema, column driver.Column, existing driver.TableColumn,
) (string, error) {
	desired, err := e.MapColumnType(ctx, rowSchema, column)
	if err != nil || desired == existing.Type {
		return "", err
	}
	existingIntegerDigits, existingScale, isExistingExact := getDigitCounts(existing.Type)
	desiredIntegerDigits, desiredScale, isDesiredExact := getDigitCounts(desired)
	switch change := existing.Type + " " + desired; {
	case slices.Contains(losslessConversions, change):
		if rowSchema.IsSchemaless && change != "INT LONG" {
			return "", nil // one record of another type must not change the column's type
		}
		return desired, nil
	case change == "LONG DOUBLE":
		name := sanitizeTableName(rowSchema.Name.Name)
		query := fmt.Sprintf("SELECT 1 FROM %s WHERE abs(%s) > %d LIMIT 1",
			buildFromItem(name, driver.BoundColumn{Target: existing}), qualifyColumn(existing.Name), maxExactInDouble)
		inexactRows, err := e.client.queryApplied(ctx, name, query)
		if err != nil || len(inexactRows) > 0 {
			return "", err
		}
		return desired, nil
	case isExistingExact && isDesiredExact &&
		(desiredIntegerDigits > existingIntegerDigits || desiredScale > existingScale):
		integerDigits := max(existingIntegerDigits, desiredIntegerDigits)
		scale := max(existingScale, desiredScale)
		if integerDigits+scale <= maxDigits {
			return fmt.Sprintf("DECIMAL(%d,%d)", integerDigits+scale, scale), nil
		}
	}
	return "", nil
}
