package pgoutput

import (
	"bytes"
	"slices"

	"github.com/jackc/pglogrepl"

	"github.com/walclock/walclock/cdc/sourcedb"
	"github.com/walclock/walclock/envelope"
)

const (
	beginBytes          = 21
	commitBytes         = 26
	minOriginBytes      = 10
	minChangeBytes      = 8
	truncateHeaderBytes = 6
)

// Message is one undecoded pgoutput message. It is never empty.
type Message []byte

// MessageKind selects the method that parses a [Message].
type MessageKind uint8

// The message kinds.
const (
	// MessageOther is a Relation, Truncate or logical decoding message, or a malformed one: see [Message.Parse].
	MessageOther MessageKind = iota
	MessageChange
	MessageBegin
	MessageCommit
	MessageOrigin
	MessageType
)

// GetKind returns [MessageOther] for a message that is too short for its type.
func (m Message) GetKind() MessageKind {
	switch messageType := m[0]; {
	case (messageType == 'I' || messageType == 'U' || messageType == 'D') && len(m) >= minChangeBytes:
		return MessageChange
	case messageType == 'B' && len(m) >= beginBytes:
		return MessageBegin
	case messageType == 'C' && len(m) >= commitBytes:
		return MessageCommit
	case messageType == 'O' && len(m) >= minOriginBytes:
		return MessageOrigin
	case messageType == 'Y':
		return MessageType
	}
	return MessageOther
}

// Begin identifies a transaction.
type Begin struct {
	CommitLSN        envelope.LSN
	CommitTimeMicros int64
	XID              sourcedb.XID
}

// ParseBegin parses a [MessageBegin].
func (m Message) ParseBegin() Begin {
	return Begin{
		CommitLSN:        envelope.LSN(bigEndian.Uint64(m[1:])),
		CommitTimeMicros: int64(bigEndian.Uint64(m[9:])) + postgresEpochMicros,
		XID:              sourcedb.XID(bigEndian.Uint32(m[17:])),
	}
}

// ParseTrailingOrigin parses the [MessageOrigin] that the caller has appended to a [MessageBegin], if there is one.
func (m Message) ParseTrailingOrigin() (name string, lsn envelope.LSN, hasOrigin bool) {
	origin := m[beginBytes:]
	if len(origin) < minOriginBytes {
		return "", 0, false
	}
	return string(bytes.TrimRight(origin[9:], "\x00")), envelope.LSN(bigEndian.Uint64(origin[1:])), true
}

// ParseCommitEndLSN returns the end of the commit record of a [MessageCommit].
func (m Message) ParseCommitEndLSN() envelope.LSN { return envelope.LSN(bigEndian.Uint64(m[10:])) }

// ParseChange parses a [MessageChange]. tuples starts at the marker of the first tuple.
func (m Message) ParseChange() (op envelope.Op, relationOID uint32, tuples []byte) {
	op = envelope.OpCreate
	switch m[0] {
	case 'U':
		op = envelope.OpUpdate
	case 'D':
		op = envelope.OpDelete
	}
	return op, bigEndian.Uint32(m[1:]), m[5:]
}

// Parse parses a [MessageOther] with pglogrepl. These messages are too rare for allocation to matter.
func (m Message) Parse() (parsed pglogrepl.Message, err error) {
	defer func() {
		hasPanicked := recover() != nil // pglogrepl panics on some truncated messages
		if hasPanicked || err != nil {
			parsed = nil
			err = NewProtocolError(m[0])
		}
	}()
	// pglogrepl allocates by the relation count of a Truncate message, so the count must match the length.
	isTruncate := m[0] == 'T' && int(bigEndian.Uint32(m[1:])) == (len(m)-truncateHeaderBytes)/4
	if m[0] != 'R' && m[0] != 'M' && !isTruncate {
		return nil, NewProtocolError(m[0])
	}
	return pglogrepl.Parse(slices.Clip(m))
}
