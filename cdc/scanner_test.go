package cdc

import (
	"context"
	"encoding/binary"
	"math"
	"slices"
	"testing"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/rs/zerolog"

	"github.com/walclock/walclock/cdc/catalog"
	"github.com/walclock/walclock/cdc/pgoutput"
	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/cdc/state"
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
)

const ordersOID = 20000

var (
	bigEndian   = binary.BigEndian
	ordersTypes = []string{
		"int8", "int4", "text", "numeric", "float8", "bool", "uuid", "text", "timestamptz", "timestamp",
	}
	ordersRow = [][]byte{
		[]byte("1234567"), []byte("34567"), []byte("shipped"), []byte("65360.73"), []byte("4938.142857142857"),
		[]byte("f"), []byte("fcea920f-7412-b5da-7be0-cf42b8c93759"),
		[]byte("note 0d1a9651497a38d8b1c3871c84528bd4e10adc3949ba59abbe56e057f20f883e"),
		[]byte("2027-03-19 23:02:08.851741+00"), nil,
	}
)

// newOrdersLoop returns an event loop that has a bound relation for one table, discards its records, and needs no
// server.
func newOrdersLoop(t testing.TB) *eventLoop {
	identity := func(name string) string { return name }
	config := &settings.Config{
		Connection: &pgx.ConnConfig{Config: pgconn.Config{Database: "shop"}},
		Events: settings.EventConfig{
			Prefix: "p", Delimiter: ".", AdjustSchemaName: identity, AdjustFieldName: identity,
			Tombstones: true, ContextHeaders: true,
		},
	}
	s, err := newSession(new(zerolog.Nop()), config, Hooks{}, &processState{}, nil)
	if err != nil {
		t.Fatal(err)
	}
	s.checkpoints.Current.Cursor.LSN = 1
	cat := &catalog.Catalog{Types: catalog.Types{}}
	table := &state.Table{
		Name:   catalog.TableName{Schema: "public", Name: "orders"},
		Schema: catalog.TableSchema{OID: ordersOID, Key: []string{"a"}},
	}
	for i, typeName := range ordersTypes {
		typeOID := uint32(i + 1)
		cat.Types[typeOID] = &catalog.DataType{Name: typeName}
		table.Schema.Columns = append(table.Schema.Columns, catalog.Column{
			Attnum: int16(i + 1), Name: string(rune('a' + i)), Type: typeOID, Modifier: -1, IsInIdentity: i == 0,
		})
	}
	loop := newEventLoop(s, cat, func(batch *envelope.Batch) error {
		return batch.ForEach(func(*envelope.Record) error { return nil })
	})
	plan, err := loop.schemas.GetCompiler().Compile(table.Name, &table.Schema)
	if err != nil {
		t.Fatal(err)
	}
	loop.scanner.relations.byOID[ordersOID] = &streamRelation{
		message: &pglogrepl.RelationMessage{RelationID: ordersOID},
		isBound: true, table: table, plan: plan, untilLSN: math.MaxUint64,
	}
	return loop
}

func buildChange(messageType, tupleMarker byte) []byte {
	header := append(bigEndian.AppendUint32([]byte{messageType}, ordersOID), tupleMarker)
	return pgoutput.AppendTuple(header, ordersRow)
}

// buildTransaction returns the frames of a transaction that commits at LSN 10.
func buildTransaction(messages ...[]byte) (frames []byte) {
	const commitLSN, xlogDataHeaderBytes = 10, 25
	begin := append(bigEndian.AppendUint64([]byte{'B'}, commitLSN), make([]byte, 12)...)
	commit := bigEndian.AppendUint64([]byte{'C', 0}, commitLSN)
	commit = append(bigEndian.AppendUint64(commit, commitLSN+1), make([]byte, 8)...)
	for _, message := range slices.Concat([][]byte{begin}, messages, [][]byte{commit}) {
		frames = bigEndian.AppendUint32(append(frames, 'd'), uint32(4+xlogDataHeaderBytes+len(message)))
		frames = append(frames, 'w')
		frames = append(frames, make([]byte, xlogDataHeaderBytes-1)...)
		frames = append(frames, message...)
	}
	return frames
}

func scanAndFlush(loop *eventLoop, frames []byte) error {
	if err := loop.scanner.scan(context.Background(), frames); err != nil {
		return err
	}
	return loop.sender.flush(false)
}

func TestScanner_TruncatedAndUnknownMessagesAreFatal(t *testing.T) {
	messages := [][]byte{
		{'?'}, {'R', 0, 0}, {'M', 1}, {'T', 0xff, 0xff, 0xff, 0xff, 0}, {'B'}, {'C'}, {'S', 0, 0, 0, 1, 1},
		buildChange('D', 'N'), buildChange('I', 'K'),
	}
	insert := buildChange('I', 'N')
	for length := 1; length < len(insert); length++ {
		messages = append(messages, insert[:length])
	}
	for _, message := range messages {
		err := scanAndFlush(newOrdersLoop(t), buildTransaction(message))
		if !errs.HasCode(err, errs.ReplicationProtocolViolation) {
			t.Errorf("%q: error is %v, expected %s", message, err, errs.ReplicationProtocolViolation)
		}
	}
}

func FuzzScannerMessage(f *testing.F) {
	f.Add(buildChange('I', 'N'))
	f.Add(buildChange('D', 'K'))
	f.Add(pgoutput.AppendTuple(append(buildChange('U', 'O'), 'N'), ordersRow))
	f.Add([]byte("M\x01\x00\x00\x00\x00\x00\x00\x00\x09p\x00\x00\x00\x00\x01x"))
	f.Fuzz(func(t *testing.T, message []byte) {
		if len(message) == 0 {
			return // the stream rejects such a frame
		}
		if err := scanAndFlush(newOrdersLoop(t), buildTransaction(message)); err != nil && !errs.IsFatal(err) {
			t.Fatal(err)
		}
	})
}

// newInsertReplay returns a function that processes the same transaction of rowCount inserts at each call.
func newInsertReplay(t testing.TB, rowCount int) func() {
	loop := newOrdersLoop(t)
	frames := buildTransaction(slices.Repeat([][]byte{buildChange('I', 'N')}, rowCount)...)
	return func() {
		loop.session.checkpoints.Current.Cursor = state.Cursor{LSN: 1}
		if err := scanAndFlush(loop, frames); err != nil {
			t.Fatal(err)
		}
	}
}

func TestScanner_RowsDoNotAllocate(t *testing.T) {
	if allocationCount := testing.AllocsPerRun(5, newInsertReplay(t, 5000)); allocationCount > 50 {
		t.Fatalf("a batch of 5000 rows makes %v allocations, expected at most 50", allocationCount)
	}
}

func BenchmarkScanner_StreamedRow(b *testing.B) {
	const rowCount = 10000
	replay := newInsertReplay(b, rowCount)
	for b.Loop() {
		replay()
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*rowCount), "ns/row")
}

func TestFingerprinter_FormatIsStable(t *testing.T) {
	loop := newOrdersLoop(t)
	hooks := Hooks{DescribeOutput: func(*envelope.RecordSchema, envelope.Source) string { return "abc" }}
	f := fingerprinter{hooks: hooks, compiler: loop.schemas.GetCompiler()}
	const expected = "1:ba7816bf8f01cfea"
	if actual := f.computeFingerprint(loop.scanner.relations.get(ordersOID).table); actual != expected {
		t.Errorf("fingerprint is %s, expected %s", actual, expected)
	}
}
