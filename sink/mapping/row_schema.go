package mapping

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/sink/driver"
)

// RowSchema is a driver's row schema with the identities that the sink derives from it. It is immutable.
type RowSchema struct {
	driver.RowSchema
	// RawName is the table name before it is adapted to the database. It is equal for two source tables only if the
	// configuration explicitly sends them to one table, by a constant name or by one topic. It is empty if the table
	// name format contains a source placeholder.
	RawName string
	// SourceID names the source table in the table metadata and in messages.
	SourceID string
	// ColumnSignature is equal for schemas whose rows can be compacted together.
	ColumnSignature string
}

// ProjectKey returns the schema of the same rows with only their key columns and the columns that the mode adds.
func (s *RowSchema) ProjectKey() *RowSchema {
	projected := &RowSchema{RawName: s.RawName, SourceID: s.SourceID}
	projected.RowSchema = driver.RowSchema{
		Name: s.Name, Source: s.Source, Strategy: s.Strategy, IsKeyOnly: true, RecordColumnCount: len(s.KeyIndexes),
	}
	for keyIndex, columnIndex := range s.KeyIndexes {
		projected.KeyIndexes = append(projected.KeyIndexes, keyIndex)
		projected.Columns = append(projected.Columns, s.Columns[columnIndex])
	}
	projected.Columns = append(projected.Columns, s.Columns[s.RecordColumnCount:]...)
	return projected
}

// isKeyOf reports whether s has the key columns of other, and the same source table or an unknown one.
func (s *RowSchema) isKeyOf(other *RowSchema) bool {
	isSameColumn := func(index, otherIndex int) bool {
		column := &s.Columns[index]
		otherColumn := &other.Columns[otherIndex]
		return column.Name == otherColumn.Name && column.Schema.Kind == otherColumn.Schema.Kind
	}
	isSameSource := s.Source == nil || other.Source != nil && *s.Source == *other.Source
	return isSameSource && slices.EqualFunc(s.KeyIndexes, other.KeyIndexes, isSameColumn)
}

// buildSignature returns a text that is equal for identical schemas, such as those of one table's many topics.
func (s *RowSchema) buildSignature() string {
	attnums := make([]int16, len(s.Columns))
	for index, column := range s.Columns {
		attnums[index] = column.Attnum
	}
	return fmt.Sprintf("%#v %q %#v %t %v %s", s.Name, s.RawName, s.Source, s.IsRouted, attnums, s.ColumnSignature)
}

func buildColumnSignature(schema *driver.RowSchema) string {
	var signature strings.Builder
	fmt.Fprint(&signature, schema.Strategy, schema.KeyIndexes, schema.IsSchemaless, schema.IsKeyOnly)
	for _, column := range schema.Columns {
		fmt.Fprintf(&signature, " %q", column.Name)
		writeTypeSignature(&signature, column.Schema)
	}
	return signature.String()
}

func writeTypeSignature(signature *strings.Builder, schema *envelope.Schema) {
	if schema == nil {
		return
	}
	fmt.Fprintf(signature, "(%d %#v %q %q %q %q %t %t %d", schema.Kind, schema.Origin, schema.Zone, schema.Type,
		schema.Name, schema.Parameters, schema.Optional, schema.IsUntyped, schema.Protection)
	writeTypeSignature(signature, schema.Keys)
	writeTypeSignature(signature, schema.Elem)
	for _, field := range schema.Fields {
		fmt.Fprintf(signature, "%q", field.Name)
		writeTypeSignature(signature, field.Schema)
	}
	signature.WriteByte(')')
}

// formatSourceID returns the [RowSchema.SourceID] of source, which may be nil. The result is stored in targets.
func formatSourceID(source *envelope.Table, rawName string) string {
	if source == nil {
		return "records for " + rawName
	}
	parts := []string{source.Source, source.Database, source.Schema, source.Name}
	for index, part := range parts {
		if strings.ContainsAny(part, `.:"`) {
			parts[index] = strconv.Quote(part)
		}
	}
	return parts[0] + ":" + strings.Join(parts[1:], ".")
}

// ParseSourceID returns the names in the [RowSchema.SourceID] of a source table.
func ParseSourceID(sourceID string) envelope.Table {
	var parts [4]string
	rest := sourceID
	for index := range parts {
		token, err := strconv.QuotedPrefix(rest)
		if err == nil && rest[0] == '"' {
			parts[index], _ = strconv.Unquote(token) // QuotedPrefix has validated it
		} else {
			token = rest[:strings.IndexAny(rest+".", ".:")]
			parts[index] = token
		}
		rest = rest[min(len(token)+1, len(rest)):]
	}
	return envelope.Table{Source: parts[0], Database: parts[1], Schema: parts[2], Name: parts[3]}
}
