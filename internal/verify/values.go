package verify

import (
	"slices"
	"strings"

	"github.com/walclock/walclock/envelope"
)

// maxValueBytes is the length at which a reported value is truncated.
const maxValueBytes = 60

// truncateValues copies texts for a report. A nil text is NULL.
func truncateValues(texts [][]byte) []*string {
	values := make([]*string, len(texts))
	for index, text := range texts {
		switch {
		case len(text) > maxValueBytes:
			values[index] = new(strings.ToValidUTF8(string(text[:maxValueBytes]), "") + "...")
		case text != nil:
			values[index] = new(string(text))
		}
	}
	return values
}

// hideValues removes from result the keys that hold row values. Only the source's
// own, unmasked key is reported: an extra row in the target may predate the mask or transform that now changes its key.
func hideValues(result *Table, group *tableGroup) {
	if len(result.Differences) == 0 || group.hasKey() && group.preservesKeys() {
		return
	}
	result.ValuesHidden = true
	for index := range result.Differences {
		result.Differences[index].Key = []*string{}
	}
}

// hasMaskedKey reports whether the source connector masks, hashes or truncates a column of the key.
func hasMaskedKey(schema *envelope.RecordSchema) bool {
	_, afterIndex, _ := schema.FindImageIndexes()
	return slices.ContainsFunc(schema.Value.Fields[afterIndex].Schema.Fields, func(field envelope.Field) bool {
		return schema.Key.FieldIndex(field.Name) >= 0 && field.Schema.Protection.Kind() != envelope.Unprotected
	})
}
