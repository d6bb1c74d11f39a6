package wire

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"
	"slices"
	"strconv"
	"sync/atomic"
	"unsafe"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/internal/bincodec"
	"github.com/walclock/walclock/internal/errs"
)

// The names of walclock's headers. Both are ASCII text, since consumers commonly read every header as a string.
const (
	// SchemaHeader is "v1 CHECKSUM LOG DESCRIPTOR", and is the same on all records of a schema. The checksum of the
	// topic's name distinguishes a record that walclock wrote from a copy that another program forwarded to another
	// topic.
	SchemaHeader = "walclock.shape"
	// EventHeader is "v1 EVENT".
	EventHeader = "walclock.event"
)

const (
	headerVersion = 1
	headerPrefix  = "v1 "
)

var headerEncoding = base64.RawStdEncoding

func newInvalidHeaderError() *errs.FatalError {
	return errs.RecordHeaderInvalid.Errorf("a walclock header cannot be parsed").
		WithRemedy("another program has written it: remove it there, or skip the record")
}

// stripHeaderVersion returns what follows a header's version.
func stripHeaderVersion(header []byte) ([]byte, error) {
	if body, ok := bytes.CutPrefix(header, []byte(headerPrefix)); ok {
		return body, nil
	}
	versionText, _, _ := bytes.Cut(bytes.TrimPrefix(header, []byte("v")), []byte(" "))
	version, _ := strconv.Atoi(string(versionText))
	if err := envelope.CheckVersion("record header", version, headerVersion); err != nil {
		return nil, err
	}
	return nil, newInvalidHeaderError()
}

func appendTopicChecksum(dst []byte, topic string) []byte {
	var sum [4]byte
	binary.BigEndian.PutUint32(sum[:], crc32.ChecksumIEEE(envelope.StringValue(topic).Bytes()))
	return append(hex.AppendEncode(dst, sum[:]), ' ')
}

func formatSchemaHeader(topic, logTopic string, descriptor []byte) []byte {
	header := append(appendTopicChecksum([]byte(headerPrefix), topic), logTopic...)
	return slices.Clip(headerEncoding.AppendEncode(append(header, ' '), descriptor))
}

// splitSchemaHeader returns the commit log's topic and the encoded descriptor. isOwnTopic is false for a forwarded
// record.
func splitSchemaHeader(header []byte, topic string) (logTopic, descriptor []byte, isOwnTopic bool, err error) {
	body, err := stripHeaderVersion(header)
	if err != nil {
		return nil, nil, false, err
	}
	var checksum [9]byte
	body, isOwnTopic = bytes.CutPrefix(body, appendTopicChecksum(checksum[:0], topic))
	if !isOwnTopic {
		return nil, nil, false, nil
	}
	logTopic, descriptor, _ = bytes.Cut(body, []byte(" "))
	return logTopic, descriptor, true, nil
}

// findHeaders returns the values of walclock's two headers, or nil for both unless the record has both.
func findHeaders(headers []kgo.RecordHeader) (schemaHeader, event []byte) {
	for i := len(headers) - 1; i >= 0; i-- {
		switch headers[i].Key {
		case SchemaHeader:
			schemaHeader = headers[i].Value
		case EventHeader:
			event = headers[i].Value
		}
		if schemaHeader != nil && event != nil {
			return schemaHeader, event
		}
	}
	return nil, nil
}

func isWalclockHeader(h kgo.RecordHeader) bool { return h.Key == SchemaHeader || h.Key == EventHeader }

// removeWalclockHeaders returns headers without walclock's. It does not modify its argument.
func removeWalclockHeaders(headers []kgo.RecordHeader) []kgo.RecordHeader {
	for len(headers) > 0 && isWalclockHeader(headers[len(headers)-1]) {
		headers = headers[:len(headers)-1]
	}
	if slices.ContainsFunc(headers, isWalclockHeader) {
		return slices.DeleteFunc(slices.Clone(headers), isWalclockHeader)
	}
	return slices.Clip(headers)
}

// The flags of an event.
const (
	flagTombstone = 1 << iota
	flagKeyChange
	flagDuringSnapshot
	flagInitialSnapshot
	flagAutomaticSnapshot
)

// appendEvent appends an event's position, operation, flags and time. Its field overrides follow.
func appendEvent(dst []byte, r *envelope.Record) []byte {
	dst = binary.AppendUvarint(binary.AppendUvarint(dst, uint64(r.Position.LSN)), r.Position.Seq)
	dst = binary.AppendUvarint(dst, uint64(r.Op))
	flags := bincodec.FlagIf(r.IsTombstone, flagTombstone) | bincodec.FlagIf(r.IsKeyChange,
		flagKeyChange) | bincodec.FlagIf(r.IsDuringSnapshot, flagDuringSnapshot) |
		bincodec.FlagIf(r.SnapshotCause == envelope.SnapshotInitial, flagInitialSnapshot) |
		bincodec.FlagIf(r.SnapshotCause == envelope.SnapshotAutomatic, flagAutomaticSnapshot)
	dst = binary.AppendUvarint(dst, flags)
	return binary.AppendVarint(dst, r.TimeMicros)
}

// readEvent reads what appendEvent wrote into record, and returns a reader of the field overrides.
func readEvent(header []byte, record *envelope.Record, a *envelope.Arena) (bincodec.Reader, error) {
	body, err := stripHeaderVersion(header)
	if err != nil {
		return bincodec.Reader{}, err
	}
	event := a.Bytes(len(body))
	n, err := headerEncoding.Decode(event, body)
	r := bincodec.Reader{Data: event[:n]}
	record.Position = r.ReadPosition()
	record.Op = envelope.Op(r.ReadUvarint())
	flags := r.ReadUvarint()
	record.IsTombstone = flags&flagTombstone != 0
	record.IsKeyChange = flags&flagKeyChange != 0
	record.IsDuringSnapshot = flags&flagDuringSnapshot != 0
	switch {
	case flags&flagAutomaticSnapshot != 0:
		record.SnapshotCause = envelope.SnapshotAutomatic
	case flags&flagInitialSnapshot != 0:
		record.SnapshotCause = envelope.SnapshotInitial
	}
	record.TimeMicros = r.ReadVarint()
	if r.Failed || err != nil || record.Op.IsControl() {
		return r, newInvalidHeaderError()
	}
	return r, nil
}

// lastLogTopic saves PeekPosition an allocation for each record.
var lastLogTopic atomic.Pointer[string]

// PeekPosition returns the commit log that lists a record, and its position, without reading its key or value. Both are
// zero for an external producer's record.
func PeekPosition(in *kgo.Record) (logTopic string, position envelope.Position, err error) {
	schemaHeader, event := findHeaders(in.Headers)
	if schemaHeader == nil {
		return "", envelope.Position{}, nil
	}
	name, _, isOwnTopic, err := splitSchemaHeader(schemaHeader, in.Topic)
	if !isOwnTopic {
		return "", envelope.Position{}, err
	}
	position, err = peekPosition(event)
	if err != nil {
		return "", envelope.Position{}, err
	}
	last := lastLogTopic.Load()
	if last == nil || *last != string(name) {
		last = new(string(name))
		lastLogTopic.Store(last)
	}
	return *last, position, nil
}

func peekPosition(event []byte) (envelope.Position, error) {
	body, err := stripHeaderVersion(event)
	if err != nil {
		return envelope.Position{}, err
	}
	var start [21]byte // holds two varints, and is a whole number of base64's groups
	n, err := headerEncoding.Decode(start[:], body[:min(len(body), len(start)/3*4)])
	r := bincodec.Reader{Data: start[:n]}
	position := r.ReadPosition()
	if err != nil || r.Failed {
		return envelope.Position{}, newInvalidHeaderError()
	}
	return position, nil
}

// castHeaders returns the same memory as record headers. It compiles only while both types have the same fields.
func castHeaders(headers []kgo.RecordHeader) []envelope.Header {
	return unsafe.Slice((*envelope.Header)(unsafe.SliceData(headers)), len(headers))
}
