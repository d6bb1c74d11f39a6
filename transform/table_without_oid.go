package transform

import (
	"slices"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
)

// selection records whether a mask or an exclusion selected a table that has no OID, by its topic.
type selection struct {
	Topic string `json:"topic"`
	// FieldNames is sorted. It is nil if the table was not selected.
	FieldNames []string `json:"fields,omitempty"`
}

// checkTableWithoutOID fails on a table without an OID that may be a protected table under a new name: it is new, it
// has the same fields, and the rule, which key identifies, does not select its topic. It requires the tracker's mutex.
func (t *tableHistories) checkTableWithoutOID(
	key string, recordSchema *envelope.RecordSchema, selectsTopic func(string) bool,
) error {
	row := FindRowSchema(recordSchema)
	if recordSchema.Table == nil || HasOID(recordSchema) || recordSchema.IsRouted || row == nil ||
		isPartial(recordSchema) {
		return nil
	}
	var fieldNames []string
	for _, field := range row.Fields {
		fieldNames = append(fieldNames, field.Name)
	}
	slices.Sort(fieldNames)
	history := t.getHistory(recordSchema)
	previous, isKnown := history.Selections[key]
	if !selectsTopic(recordSchema.Topic) {
		if isKnown {
			return nil
		}
		if topic := t.findProtectedTopic(key, fieldNames, selectsTopic); topic != "" {
			return errs.RuleRenameAmbiguous.Errorf("%s does not select the new topic %s, whose table has the fields "+
				"of topic %s and may be that table under a new name", key, recordSchema.Topic, topic).
				WithRemedy("add the new topic to the rule; if it needs no protection, use a transform whose " +
					"predicate lists the unprotected topics, with negate=true")
		}
		fieldNames = nil
	}
	if !isKnown || !slices.Equal(previous.FieldNames, fieldNames) {
		history.Selections[key] = selection{Topic: recordSchema.Topic, FieldNames: fieldNames}
		t.markDirty(history, recordSchema)
	}
	return nil
}

// findProtectedTopic ignores the tables that are new in the current batch or start-up: those exist at the same time.
func (t *tableHistories) findProtectedTopic(key string, fieldNames []string, selectsTopic func(string) bool) string {
	for _, history := range t.byID {
		other := history.Selections[key]
		hasSameFields := other.FieldNames != nil && slices.Equal(other.FieldNames, fieldNames)
		if history.isStored && hasSameFields && selectsTopic(other.Topic) {
			return other.Topic
		}
	}
	return ""
}
