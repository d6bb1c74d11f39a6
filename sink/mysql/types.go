package mysql

import (
	"context"
	"fmt"
	"math"
	"regexp"
	"strings"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/relational"
)

const (
	maxIndexBytes = 3072
	bytesPerChar  = 4
	// otherKeyBytes is the maximum index size of a key column that is neither text nor bytes.
	otherKeyBytes = 36 * bytesPerChar

	// A VARCHAR counts in full towards the row size limit, so it is used only for short strings in narrow tables.
	maxVarcharChars        = 255
	maxVarcharTableColumns = 30

	maxPrecision, maxScale = 65, 30
)

var fixedTypes = map[string]string{
	"bool": "tinyint(1)", "int2": "smallint", "int4": "int", "int8": "bigint", "oid": "int unsigned",
	"float4": "float", "float8": "double", "money": "decimal(19,2)", "uuid": "char(36)",
	"date":        "date",
	"time":        "time(6)",
	"timetz":      "varchar(32)",
	"timestamp":   "datetime(6)",
	"timestamptz": "datetime(6)",
}

// typeMapper implements [relational.TypeMapper].
type typeMapper struct{ server serverInfo }

func (m *typeMapper) MapColumnType(
	_ context.Context, schema *driver.RowSchema, column driver.Column,
) (*driver.ColumnType, error) {
	name := mapTypeName(schema, column)
	if strings.Contains(name, "char") || strings.Contains(name, "text") {
		return parseType(name, m.server.exactCollation), nil
	}
	return parseType(name, ""), nil
}

// mapFixedSizeType returns the type of a column that is neither text nor bytes, or "".
func mapFixedSizeType(s *envelope.Schema) string {
	origin := relational.SourceType(s)
	switch {
	case s.Kind == envelope.Array:
		return ""
	case origin.Type != "numeric":
		return fixedTypes[origin.Type]
	case origin.Size != envelope.Unsized:
		scale := min(max(origin.Scale, 0), maxScale)
		return fmt.Sprintf("decimal(%d,%d)", min(max(origin.Size-origin.Scale, 0)+scale, maxPrecision), scale)
	}
	if scale := s.Parameter(envelope.ParameterScale); scale != "" {
		return fmt.Sprintf("decimal(%d,%d)", maxPrecision, min(max(parseInt(scale), 0), maxScale))
	}
	return fmt.Sprintf("decimal(%d,%d)", maxPrecision, maxScale)
}

// getDeclaredLength returns the length of a varchar or char, or 0.
func getDeclaredLength(s *envelope.Schema) int {
	if s.Origin.Type == "varchar" || s.Origin.Type == "bpchar" {
		return max(s.Origin.Size, 0)
	}
	return 0
}

func mapTypeName(schema *driver.RowSchema, column driver.Column) string {
	s := column.Schema
	chars := getDeclaredLength(s)
	fixedType := mapFixedSizeType(s)
	switch {
	case fixedType != "":
		return fixedType
	case column.IsKey && s.Kind == envelope.Bytes:
		return fmt.Sprintf("varbinary(%d)", getKeyColumnMaxBytes(schema))
	case column.IsKey:
		if maxChars := getKeyColumnMaxBytes(schema) / bytesPerChar; chars == 0 || chars > maxChars {
			chars = maxChars
		}
		return fmt.Sprintf("varchar(%d)", chars)
	case s.Kind == envelope.Bytes:
		return "longblob"
	case 0 < chars && chars <= maxVarcharChars && len(schema.Columns) <= maxVarcharTableColumns:
		return fmt.Sprintf("varchar(%d)", chars)
	}
	return "longtext"
}

// getKeyColumnMaxBytes returns the index bytes that remain for each key column of unbounded length.
func getKeyColumnMaxBytes(schema *driver.RowSchema) int {
	remainingBytes := maxIndexBytes
	unboundedCount := 0
	if schema.Strategy == driver.StrategyHistory {
		remainingBytes -= 8
	}
	for _, index := range schema.KeyIndexes {
		s := schema.Columns[index].Schema
		fixedType := mapFixedSizeType(s)
		declared := getDeclaredLength(s) * bytesPerChar
		switch {
		case strings.Contains(fixedType, "char"):
			remainingBytes -= otherKeyBytes
		case strings.HasPrefix(fixedType, "decimal"):
			remainingBytes -= 32
		case fixedType != "":
			remainingBytes -= 8
		case 0 < declared && declared <= (maxIndexBytes-8)/len(schema.KeyIndexes):
			remainingBytes -= declared
		default:
			unboundedCount++
		}
	}
	return remainingBytes / max(unboundedCount, 1)
}

var (
	typePattern = regexp.MustCompile(`^(\w+)(?:\((\d+)(?:,(\d+))?\))?`)
	integerBits = map[string]int{"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}
	lobMaxBytes = map[string]int{"tiny": 1<<8 - 1, "": 1<<16 - 1, "medium": 1<<24 - 1, "long": 0}
)

// The start of the year 1 and the minimum of TIMESTAMP, in Unix seconds.
const minDate, minTimestamp = -62135596800, 1

// parseType parses a value of information_schema.columns.column_type.
func parseType(sql, collation string) *driver.ColumnType {
	parts := typePattern.FindStringSubmatch(sql)
	name := parts[1]
	size := parseInt(parts[2])
	scale := parseInt(parts[3])
	t := &driver.ColumnType{}
	switch name {
	case "tinyint", "smallint", "mediumint", "int", "bigint":
		t = relational.NewIntegerType(sql, integerBits[name], strings.Contains(sql, "unsigned"))
	case "bit":
		t = relational.NewIntegerType(sql, size, true)
	case "decimal":
		t = &driver.ColumnType{Class: driver.ClassDecimal, IntegerDigits: size - scale, Scale: scale}
	case "float", "double":
		t = &driver.ColumnType{
			Class:         driver.ClassFloat,
			Bits:          map[string]int{"float": 32, "double": 64}[name],
			IntegerDigits: size - scale,
			Scale:         scale,
		}
	case "char", "varchar":
		t = &driver.ColumnType{Class: driver.ClassText, MaxChars: size, IsPadded: name == "char"}
	case "binary", "varbinary":
		t = &driver.ColumnType{Class: driver.ClassBytes, MaxBytes: size, IsPadded: name == "binary"}
	case "tinytext", "text", "mediumtext", "longtext":
		t = &driver.ColumnType{Class: driver.ClassText, MaxBytes: lobMaxBytes[strings.TrimSuffix(name, "text")]}
	case "tinyblob", "blob", "mediumblob", "longblob":
		t = &driver.ColumnType{Class: driver.ClassBytes, MaxBytes: lobMaxBytes[strings.TrimSuffix(name, "blob")]}
	case "json":
		t = &driver.ColumnType{Class: driver.ClassJSON, RoundsNumbers: true}
	case "date":
		t = &driver.ColumnType{Class: driver.ClassDate, Min: minDate, Max: relational.MaxEpochSecond}
	case "time":
		t = &driver.ColumnType{Class: driver.ClassTime, Scale: size}
	case "datetime":
		t = &driver.ColumnType{Class: driver.ClassTimestamp, Min: minDate, Max: relational.MaxEpochSecond, Scale: size}
	case "timestamp":
		t = &driver.ColumnType{Class: driver.ClassInstant, Min: minTimestamp, Max: math.MaxInt32, Scale: size}
	}
	t.SQL = sql
	t.IsFinite = true
	if collation != "" {
		t.SQL += " COLLATE " + collation
		t.HasInexactCollation = t.Class == driver.ClassText && !strings.HasSuffix(collation, "_0900_bin") &&
			!strings.HasSuffix(collation, "_nopad_bin")
	}
	return t
}
