package catalog

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// alterRandomly returns schema after random additions, drops and renames, each to a name that was never used.
func alterRandomly(t *rapid.T, schema TableSchema, nameCount *int) TableSchema {
	schema.Columns = slices.Clone(schema.Columns)
	for range rapid.IntRange(0, 3).Draw(t, "changeCount") {
		*nameCount++
		name := fmt.Sprint("c", *nameCount)
		change := rapid.SampledFrom([]string{"add", "rename", "drop"}).Draw(t, "change")
		if change == "add" || len(schema.Columns) == 0 {
			schema.LastAttnum++
			schema.Columns = append(schema.Columns, Column{Attnum: schema.LastAttnum, Name: name})
			continue
		}
		index := rapid.IntRange(0, len(schema.Columns)-1).Draw(t, "index")
		if change == "rename" {
			schema.Columns[index].Name = name
		} else {
			schema.Columns = slices.Delete(schema.Columns, index, index+1)
		}
	}
	return schema
}

func TestAssignAttnums_UnseenSchemaGetsOwnAttnumsOrNone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nameCount := 0
		before := alterRandomly(t, alterRandomly(t, TableSchema{}, &nameCount), &nameCount)
		unseen := alterRandomly(t, before, &nameCount)
		after := alterRandomly(t, unseen, &nameCount)
		sent := slices.Clone(unseen.Columns)
		for i := range sent {
			sent[i].Attnum = 0
		}
		isCertain := assignAttnums(sent, &before, &after)
		for i, column := range sent {
			if column.Attnum != unseen.Columns[i].Attnum && (isCertain || column.Attnum != 0) {
				t.Fatalf("columns are %v (certain: %v), expected %v", sent, isCertain, unseen.Columns)
			}
		}
	})
}
