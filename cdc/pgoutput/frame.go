package pgoutput

import (
	"encoding/binary"

	"github.com/jackc/pglogrepl"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
)

const (
	frameHeaderBytes    = 5  // the message type and the length
	xlogDataHeaderBytes = 25 // 'w', two LSNs and the server's clock
	keepaliveBytes      = 18
	// postgresEpochMicros is 2000-01-01 in Unix time.
	postgresEpochMicros = 946_684_800_000_000
)

var bigEndian = binary.BigEndian

// FrameKind classifies the frames from [Stream.Take].
type FrameKind uint8

// The frame kinds.
const (
	// FrameOther is a notice or another protocol message that the stream has already handled.
	FrameOther FrameKind = iota
	// FrameXLogData holds a pgoutput message.
	FrameXLogData
	// FrameKeepalive holds the LSN up to which the server has sent every commit.
	FrameKeepalive
)

// NextFrame splits off the first of frames, which must come from [Stream.Take]. message is set for [FrameXLogData].
func NextFrame(frames []byte) (kind FrameKind, lsn envelope.LSN, message Message, rest []byte) {
	length := 1 + bigEndian.Uint32(frames[1:])
	body := frames[frameHeaderBytes:length]
	rest = frames[length:]
	if frames[0] != 'd' {
		return FrameOther, 0, nil, rest
	}
	lsn = envelope.LSN(bigEndian.Uint64(body[1:]))
	if body[0] == pglogrepl.XLogDataByteID {
		return FrameXLogData, lsn, body[xlogDataHeaderBytes:], rest
	}
	return FrameKeepalive, lsn, nil, rest
}

// NewProtocolError returns the fatal error for a malformed or unexpected message of type messageType.
func NewProtocolError(messageType byte) error {
	return errs.ReplicationProtocolViolation.
		Errorf("the replication stream has a malformed or unexpected message of type %q", messageType).
		WithRemedy("connect directly to PostgreSQL 14 to 18, without a proxy")
}
