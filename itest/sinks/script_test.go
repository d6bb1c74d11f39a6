package sinks

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/connect"
	"github.com/walclock/walclock/envelope/pgtext"
	"github.com/walclock/walclock/internal/tz"
	"github.com/walclock/walclock/itest/servers"
)

// In a scripted row, null is NULL and toast is an unchanged TOAST value.
const (
	null  = servers.Null
	toast = "<unchanged>"
)

// scriptTable builds the records of a simulated source table.
type scriptTable struct {
	schema *envelope.RecordSchema
	row    *envelope.Schema
	key    []int
}

// newScriptTable parses column definitions such as "id int8 key", "price numeric(10,2)", "tags text[]", "note text #7"
// for another attnum, and "at timestamptz @America/Denver" for a converted one.
func newScriptTable(name string, columns ...string) *scriptTable {
	t := &scriptTable{row: &envelope.Schema{Kind: envelope.Struct, Type: envelope.TypeStruct, Optional: true}}
	key := &envelope.Schema{Kind: envelope.Struct, Type: envelope.TypeStruct}
	for i, column := range columns {
		substrings := strings.Fields(column)
		typeName, array := strings.CutSuffix(substrings[1], "[]")
		origin := envelope.Origin{Size: envelope.Unsized}
		origin.Type, typeName, _ = strings.Cut(typeName, "(")
		_, _ = fmt.Sscanf(typeName, "%d,%d", &origin.Size, &origin.Scale)
		optional := !slices.Contains(substrings, "key") && !slices.Contains(substrings, "required")
		field := envelope.Field{Name: substrings[0], Attnum: int16(i + 1)}
		field.Schema = connect.NewColumnSchema(origin, connect.Modes{}, connect.Column{
			Array: array, Optional: optional,
		})
		for _, word := range substrings[2:] {
			switch word[0] {
			case '#':
				_, _ = fmt.Sscan(word[1:], &field.Attnum)
			case '@':
				field.Schema.Zone = word[1:]
			}
		}
		t.row.Fields = append(t.row.Fields, field)
		if slices.Contains(substrings, "key") {
			key.Fields = append(key.Fields, field)
			t.key = append(t.key, i)
		}
	}
	schema, name, qualified := strings.Cut(name, ".")
	if !qualified {
		name = schema
		schema = "public"
	}
	t.schema = &envelope.RecordSchema{
		Topic: "shop." + schema + "." + name, Value: envelope.NewEnvelopeSchema(name, t.row),
		Table: &envelope.Table{
			Source:   "shop",
			Database: "db",
			Schema:   schema,
			Name:     name,
			OID:      uint32(16384 + len(schema)*100 + len(name)),
		},
	}
	if t.key != nil {
		t.schema.Key = key
	}
	return t
}

// withTopic returns a copy of the table whose records have topic.
func (t *scriptTable) withTopic(topic string, routed bool) *scriptTable {
	moved := *t
	moved.schema = t.schema.Clone()
	moved.schema.Topic = topic
	moved.schema.IsRouted = routed
	return &moved
}

func (t *scriptTable) parseRowImage(texts []string) envelope.Value {
	if texts == nil {
		return envelope.Null()
	}
	values := make([]envelope.Value, len(t.row.Fields))
	for i, field := range t.row.Fields {
		switch {
		case i >= len(texts):
			values[i] = envelope.Absent()
		case texts[i] == toast:
			values[i] = envelope.Unchanged()
		case texts[i] != null:
			var err error
			values[i], err = pgtext.NewParser(field.Schema)([]byte(texts[i]), new(envelope.Arena))
			if err != nil {
				panic(fmt.Sprint(field.Name, ": ", err))
			}
			if v := values[i]; field.Schema.Zone != "" && !v.IsInfinite() {
				zone, _ := tz.LoadZone(field.Schema.Zone)
				values[i] = envelope.TimeValue(v.Int(), v.Nanos(), zone.Offset(v.Int()))
			}
		}
	}
	return envelope.ItemsValue(values)
}

// events are records that belong together, such as a delete and its tombstone.
type events []envelope.Record

func (t *scriptTable) buildChange(op envelope.Op, before, after []string) events {
	value := make([]envelope.Value, envelope.EnvelopeFieldCount)
	value[envelope.EnvelopeBefore] = t.parseRowImage(before)
	value[envelope.EnvelopeAfter] = t.parseRowImage(after)
	r := envelope.Record{Schema: t.schema, Op: op, Value: envelope.ItemsValue(value)}
	if after == nil {
		after = before
	}
	if t.key != nil {
		var key []envelope.Value
		for _, i := range t.key {
			key = append(key, t.parseRowImage(after).Items()[i])
		}
		r.Key = envelope.ItemsValue(key)
	}
	return events{r}
}

func (t *scriptTable) insert(row ...string) events { return t.buildChange(envelope.OpCreate, nil, row) }
func (t *scriptTable) read(row ...string) events   { return t.buildChange(envelope.OpRead, nil, row) }
func (t *scriptTable) update(row ...string) events { return t.buildChange(envelope.OpUpdate, nil, row) }

// delete takes the key, which comes first in the row, or the whole row of a keyless table.
func (t *scriptTable) delete(row ...string) events {
	deleted := t.buildChange(envelope.OpDelete, row, nil)
	if t.key == nil {
		return deleted
	}
	return append(deleted, envelope.Record{
		Schema: t.schema, Op: envelope.OpDelete, Key: deleted[0].Key, IsTombstone: true,
	})
}

func (t *scriptTable) changeKey(old string, row ...string) events {
	return slices.Concat(t.delete(old), t.insert(row...)).
		modifyRecords(func(r *envelope.Record) { r.IsKeyChange = true })
}

func (t *scriptTable) buildControlEvent(op envelope.Op) events {
	return events{{Schema: t.schema, Op: op}}
}
func (t *scriptTable) truncate() events { return t.buildControlEvent(envelope.ControlTruncate) }
func (t *scriptTable) beginSnapshot() events {
	return t.buildControlEvent(envelope.ControlSnapshotBegin)
}
func (t *scriptTable) endSnapshot() events { return t.buildControlEvent(envelope.ControlSnapshotEnd) }

func (e events) modifyRecords(set func(*envelope.Record)) events {
	for i := range e {
		set(&e[i])
	}
	return e
}

func (e events) markDuringSnapshot() events {
	return e.modifyRecords(func(r *envelope.Record) { r.IsDuringSnapshot = true })
}

// scriptStart is the time of a script's first transaction. Each one after it commits a second later.
var scriptStart = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// script is a source whose only checkpoint entry is the index of its next batch.
type script struct {
	batches     []scriptBatch
	records     []envelope.Record
	commitCount uint64
	// isPipelined is true if a batch is delivered before the previous one is durable, so that the sink may merge them.
	isPipelined bool
	deadLetter  func(context.Context, envelope.Coordinates, envelope.Stage, error) error
}

type scriptBatch struct {
	end              int
	isMidTransaction bool
}

// addEvents adds events to the open transaction.
func (s *script) addEvents(all ...events) *script {
	for _, r := range slices.Concat(all...) {
		r.Position = envelope.Position{
			LSN: envelope.LSN(100 + s.commitCount), Seq: uint64(envelope.SeqStep * (len(s.records) + 1)),
		}
		if r.IsTombstone {
			r.Position.Seq -= envelope.SeqStep
		}
		r.TimeMicros = scriptStart.Add(time.Duration(s.commitCount) * time.Second).UnixMicro()
		r.Coordinates = envelope.Coordinates{Topic: r.Schema.Topic, Offset: envelope.KafkaOffset(len(s.records))}
		s.records = append(s.records, r)
	}
	return s
}

// commitTransaction ends the transaction, and addBatch also ends the batch.
func (s *script) commitTransaction(all ...events) *script {
	s.addEvents(all...).commitCount++
	return s
}

func (s *script) addBatch(all ...events) *script {
	s.commitTransaction(all...).batches = append(s.batches, scriptBatch{end: len(s.records)})
	return s
}

// splitTransaction ends the batch inside the transaction.
func (s *script) splitTransaction(all ...events) *script {
	s.addEvents(all...).batches = append(s.batches, scriptBatch{end: len(s.records), isMidTransaction: true})
	return s
}

func (s *script) deliverBatches(ctx context.Context, from envelope.Checkpoint, deliver envelope.DeliverFunc) error {
	next, _ := strconv.Atoi(from["next"])
	for ; next < len(s.batches); next++ {
		batch := s.buildBatch(next)
		durable := make(chan struct{})
		batch.OnDurable = func() { close(durable) }
		if err := deliver(batch); err != nil {
			return err
		}
		if !s.isPipelined && !batch.IsMidTransaction {
			select {
			case <-durable:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
	return nil
}

func (s *script) buildBatch(i int) *envelope.Batch {
	start := 0
	batch := s.batches[i]
	if i > 0 {
		start = s.batches[i-1].end
	}
	return &envelope.Batch{
		Checkpoint:       envelope.Checkpoint{"next": strconv.Itoa(i + 1)},
		IsMidTransaction: batch.isMidTransaction,
		DeadLetter:       s.deadLetter,
		ForEach: func(yield func(*envelope.Record) error) error {
			for _, r := range s.records[start:batch.end] {
				if err := yield(&r); err != nil {
					return err
				}
			}
			return nil
		},
	}
}
