package catalog

import (
	"slices"

	"github.com/jackc/pglogrepl"
)

// ListMessageColumns returns the columns of a Relation message, which has no attnums.
func ListMessageColumns(message *pglogrepl.RelationMessage) []Column {
	columns := make([]Column, len(message.Columns))
	for i, c := range message.Columns {
		columns[i] = Column{Name: c.Name, Type: c.DataType, Modifier: c.TypeModifier}
	}
	return columns
}

// InferSchema returns the schema of a table that had the columns sent at a time between the schemas before and after.
// It modifies sent. isCertain is false if the attnum of a column cannot be determined.
func InferSchema(sent []Column, before, after *TableSchema) (schema *TableSchema, isCertain bool) {
	isCertain = assignAttnums(sent, before, after)
	for i, column := range sent {
		for _, known := range []*TableSchema{before, after} {
			index := IndexByAttnum(known.Columns, column.Attnum)
			if index >= 0 && known.Columns[index].Type == column.Type {
				sent[i].IsNotNull = known.Columns[index].IsNotNull
				sent[i].Default = known.Columns[index].Default
				sent[i].IsInIdentity = known.Columns[index].IsInIdentity
			}
		}
	}
	schema = new(*before)
	schema.Columns = sent
	schema.Key = nil
	for _, attnum := range before.listKeyAttnums() {
		index := IndexByAttnum(sent, attnum)
		if index < 0 {
			schema.Key = nil
			break
		}
		schema.Key = append(schema.Key, sent[index].Name)
	}
	return schema, isCertain
}

// assignAttnums sets the attnums of sent that can be determined, and reports whether all could. It relies on columns
// never being reordered, and on a new column getting the highest attnum.
func assignAttnums(sent []Column, before, after *TableSchema) (isCertain bool) {
	var lastAttnum int16
	for i := range sent {
		for _, known := range []*TableSchema{before, after} {
			index := IndexByName(known.Columns, sent[i].Name)
			if index >= 0 && known.Columns[index].Attnum > lastAttnum {
				lastAttnum = known.Columns[index].Attnum
				sent[i].Attnum = lastAttnum
				break
			}
		}
	}
	var possibleAttnums []int16
	for _, column := range before.Columns {
		possibleAttnums = append(possibleAttnums, column.Attnum)
	}
	for attnum := before.LastAttnum + 1; attnum <= after.LastAttnum; attnum++ {
		possibleAttnums = append(possibleAttnums, attnum)
	}
	isCertain = true
	for start := 0; start < len(sent); start++ {
		end := start
		for end < len(sent) && sent[end].Attnum == 0 {
			end++
		}
		candidates := slices.DeleteFunc(slices.Clone(possibleAttnums), func(attnum int16) bool {
			return start > 0 && attnum <= sent[start-1].Attnum || end < len(sent) && attnum >= sent[end].Attnum
		})
		if len(candidates) == end-start {
			for i, attnum := range candidates {
				sent[start+i].Attnum = attnum
			}
		} else if end > start {
			isCertain = false
		}
		start = end
	}
	return isCertain
}

// ApplyMessageIdentity returns schema with the replica identity under which the changes after message were logged.
// The message of a partitioned table has the parent's identity, which does not apply to its rows.
func ApplyMessageIdentity(schema TableSchema, message *pglogrepl.RelationMessage) TableSchema {
	if schema.IsPartitioned {
		return schema
	}
	schema.HasFullIdentity = message.ReplicaIdentity == IdentityFull
	schema.Columns = slices.Clone(schema.Columns)
	var identity []string
	for i, column := range message.Columns {
		schema.Columns[i].IsInIdentity = column.Flags&1 != 0
		if schema.Columns[i].IsInIdentity {
			identity = append(identity, column.Name)
		}
	}
	isOutsideIdentity := func(name string) bool { return !slices.Contains(identity, name) }
	hasUsableKey := schema.Key != nil && !slices.ContainsFunc(schema.Key, isOutsideIdentity)
	if !schema.HasFullIdentity && identity != nil && !hasUsableKey {
		schema.Key = identity
	}
	return schema
}
