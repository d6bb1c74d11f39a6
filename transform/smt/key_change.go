package smt

import (
	"slices"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/transform"
)

// keyChange detects the updates that change the key which [ValueToKey] builds, and deletes the row's old key.
type keyChange struct {
	run     *transform.Run
	in, out *envelope.RecordSchema
	// mutableIndexes lists the fields of out.Key that can change while in.Key stays the same.
	mutableIndexes []int
	// oldIndexes holds the index of each mutable field in oldSchema, or -1.
	oldSchema  *envelope.Schema
	oldIndexes []int
	deleted    envelope.Record
}

// newKeyChange returns nil if no update can change out's key alone.
func newKeyChange(run *transform.Run, in, out *envelope.RecordSchema) (*keyChange, error) {
	c := &keyChange{run: run, in: in, out: out}
	for index, field := range out.Key.Fields {
		if transform.IsInKey(in, field) || getKeyState(run).constantSchemas[field.Schema] {
			continue
		}
		if in.IdentityColumns != nil && !transform.HasOldValue(in, field) {
			return nil, c.newUnknownOldValueError(field)
		}
		c.mutableIndexes = append(c.mutableIndexes, index)
	}
	if c.mutableIndexes == nil {
		return nil, nil
	}
	return c, nil
}

func (c *keyChange) newUnknownOldValueError(field envelope.Field) error {
	table := "TABLE"
	if c.in.Table != nil {
		table = transform.QuoteName(c.in.Table.Schema) + "." + transform.QuoteName(c.in.Table.Name)
	}
	return errs.TransformValueMissing.Errorf("ValueToKey does not get this column's old value, "+
		"so an update would leave the row under its old key").
		WithColumn(field.Name).
		WithRemedy("run ALTER TABLE %s REPLICA IDENTITY FULL, and put ValueToKey directly after "+
			"ExtractNewRecordState in the same connector; or replace it with message.key.columns on the source. For "+
			"changes that are already logged, remove ValueToKey until they have been delivered", table)
}

// emitUpdate emits r, an update that has its new key. If the key has changed, it first emits a tombstone
// for the old one.
func (c *keyChange) emitUpdate(r *envelope.Record, emit transform.EmitFunc) error {
	oldKey, err := c.findOldKey(r.Key.Items())
	if err != nil {
		return err
	}
	if oldKey == nil {
		return emit(r)
	}
	c.deleted = *r
	c.deleted.Op = envelope.OpDelete
	c.deleted.IsTombstone = true
	c.deleted.IsKeyChange = true
	c.deleted.Key = envelope.ItemsValue(oldKey)
	c.deleted.Value = envelope.Null()
	if !r.Position.IsZero() {
		c.deleted.Position.Seq--
	}
	if err := emit(&c.deleted); err != nil {
		return err
	}
	r.Op = envelope.OpCreate
	r.IsKeyChange = true
	return emit(r)
}

// findOldKey returns nil if the update has not changed newKey.
func (c *keyChange) findOldKey(newKey []envelope.Value) (oldKey []envelope.Value, _ error) {
	old := c.run.OldRow
	if old.Schema != c.oldSchema || c.oldIndexes == nil {
		c.compileOldIndexes(old.Schema)
	}
	for i, keyIndex := range c.mutableIndexes {
		field := c.out.Key.Fields[keyIndex]
		oldIndex := c.oldIndexes[i]
		if old.Values == nil && slices.Contains(c.in.IdentityColumns, field.Attnum) && old.Schema != nil {
			continue // PostgreSQL logs the identity's columns only if one of them changes
		}
		if old.Values == nil || oldIndex < 0 || old.Values[oldIndex].IsUnknown() {
			return nil, c.newUnknownOldValueError(field)
		}
		if old.Values[oldIndex].Equal(newKey[keyIndex]) {
			continue
		}
		if oldKey == nil {
			oldKey = c.run.Arena.Clone(envelope.ItemsValue(newKey)).Items()
		}
		oldKey[keyIndex] = transform.CopyItems(c.run, old.Values[oldIndex])
	}
	return oldKey, nil
}

// compileOldIndexes finds the fields that no step has converted since they were in oldSchema.
func (c *keyChange) compileOldIndexes(oldSchema *envelope.Schema) {
	c.oldSchema = oldSchema
	c.oldIndexes = slices.Repeat([]int{-1}, len(c.mutableIndexes))
	if oldSchema == nil {
		return
	}
	for i, keyIndex := range c.mutableIndexes {
		field := c.out.Key.Fields[keyIndex]
		c.oldIndexes[i] = slices.IndexFunc(oldSchema.Fields, func(old envelope.Field) bool {
			isSameColumn := old.Attnum == field.Attnum && (old.Attnum != 0 || old.Name == field.Name)
			return isSameColumn &&
				(old.Schema == field.Schema || !transform.HasOID(c.in) && hasSameType(old.Schema, field.Schema))
		})
	}
}

func hasSameType(a, b *envelope.Schema) bool {
	return a.IsUntyped || b.IsUntyped || a.Kind == b.Kind && a.Type == b.Type && a.Name == b.Name && a.Zone == b.Zone
}
