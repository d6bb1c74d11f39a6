package pgoutput

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/walclock/walclock/cdc/sourcedb"
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/pgclient"
)

const (
	// StatusInterval is the longest time between two standby status updates.
	StatusInterval = time.Second
	// readTimeout bounds a read, and so the delay before the slot is confirmed up to a durable checkpoint.
	readTimeout = 200 * time.Millisecond
	// minBacklogAge is the age at which a commit, when the server sends it, indicates a backlog.
	minBacklogAge = 100 * time.Millisecond
)

// StreamOptions specifies what a [Stream] reads.
type StreamOptions struct {
	SlotName, PublicationName string
	StartLSN                  envelope.LSN
	// GetConfirmableLSN returns the LSN up to which the slot may be confirmed. The stream's goroutine calls it.
	GetConfirmableLSN func() envelope.LSN
}

// Stream reads a slot in its own goroutine, and confirms it.
type Stream struct {
	options StreamOptions
	queue   *frameQueue
	cancel  context.CancelFunc
	// done is closed once err is set.
	done chan struct{}
	err  error

	conn   net.Conn
	socket *pacedSocket // under conn

	// Only the stream's goroutine uses the remaining fields.
	timeout                        time.Duration
	isInTransaction, isInBacklog   bool
	isReplyRequested               bool
	confirmedLSN                   envelope.LSN
	lastReceivedAt, lastStatusSent time.Time
}

// OpenStream opens a replication connection and starts reading.
func OpenStream(ctx context.Context, dialer sourcedb.Dialer, options StreamOptions) (*Stream, error) {
	conn, err := dialer.Connect(ctx, WithReplication)
	if err != nil {
		return nil, err
	}
	hijacked, err := hijackConnection(ctx, conn)
	if err != nil {
		conn.Close()
		return nil, err
	}
	s := &Stream{
		options:        options,
		queue:          newFrameQueue(),
		done:           make(chan struct{}),
		conn:           hijacked.Conn,
		socket:         getPacedSocket(hijacked.Conn),
		timeout:        dialer.Timeout,
		lastReceivedAt: time.Now(),
		lastStatusSent: time.Now(),
	}
	ctx, s.cancel = context.WithCancel(ctx)
	go func() {
		defer close(s.done)
		s.err = s.run(ctx)
		s.terminate()
	}()
	return s, nil
}

// hijackConnection takes the socket from pgconn. After a write that was slow to return, pgconn leaves a read pending in
// the background, which would consume the stream's first messages; SyncConn completes it.
func hijackConnection(ctx context.Context, conn *sourcedb.Conn) (*pgconn.HijackedConn, error) {
	ctx, cancel := context.WithTimeout(ctx, conn.Timeout)
	defer cancel()
	if err := conn.Raw.PgConn().SyncConn(ctx); err != nil {
		return nil, fmt.Errorf("synchronize the replication connection: %w", err)
	}
	return conn.Raw.PgConn().Hijack()
}

// Ready returns a channel that has a token when Take may return frames.
func (s *Stream) Ready() <-chan struct{} { return s.queue.ready }

// Done returns a channel that is closed when the stream has ended.
func (s *Stream) Done() <-chan struct{} { return s.done }

// Err returns the error that has ended the stream. Done must be closed.
func (s *Stream) Err() error { return s.err }

// Take returns the frames up to the last commit, or part of a transaction that alone fills the queue.
// previous is the result of the last call, and is overwritten.
func (s *Stream) Take(previous []byte) []byte { return s.queue.take(previous) }

// Close returns once the connection is closed.
func (s *Stream) Close() {
	s.cancel()
	_ = s.conn.SetReadDeadline(time.Now()) // if it fails, readTimeout ends the read
	<-s.done
}

func (s *Stream) run(ctx context.Context) error {
	command := fmt.Sprintf(
		"START_REPLICATION SLOT %s LOGICAL %s (proto_version '1', publication_names %s, messages 'true')",
		sourcedb.QuoteIdentifier(s.options.SlotName), s.options.StartLSN,
		sourcedb.QuoteLiteral(sourcedb.QuoteIdentifier(s.options.PublicationName)))
	if err := s.send(&pgproto3.Query{String: command}); err != nil {
		return err
	}
	err := s.readFrames(ctx)
	if pgclient.HasCode(err, pgclient.UndefinedObject, pgclient.ObjectNotInPrerequisiteState, pgclient.UndefinedFile) {
		return errs.SlotUnreadable.
			Errorf("replication slot %s cannot be read: %s", s.options.SlotName, pgclient.SafeMessage(err)).
			WithRemedy("drop the slot, and start once with snapshot.mode=when_needed, which snapshots every table " +
				"again. A publication must be older than its slot")
	}
	return err
}

// terminate confirms the last durable LSN, if the server is still connected, and closes the connection.
func (s *Stream) terminate() {
	s.timeout = pgclient.CloseTimeout
	err := s.confirmSlot(time.Now(), false)
	if err == nil {
		err = s.send(&pgproto3.Terminate{})
	}
	if err == nil {
		// Closing a socket with unread data resets it, and the server might not read the status update.
		_ = s.conn.SetReadDeadline(time.Now().Add(readTimeout))
		_, _ = io.Copy(io.Discard, s.conn)
	}
	_ = s.conn.Close()
}

func (s *Stream) readFrames(ctx context.Context) error {
	defaultBuffer := make([]byte, 0, readBufferBytes)
	buffer := defaultBuffer
	var deadline time.Time
	for ctx.Err() == nil {
		now := time.Now()
		if err := s.sendStatusIfDue(now); err != nil {
			return err
		}
		isFull := s.queue.notifyIfReady(now, s.isInBacklog)
		if isFull {
			select {
			case <-s.queue.drained:
			case <-ctx.Done():
			case <-time.After(readTimeout):
			}
			s.lastReceivedAt = time.Now() // backpressure must not count as an unresponsive server
			continue
		}
		if !now.Before(deadline) {
			deadline = now.Add(readTimeout)
			_ = s.conn.SetReadDeadline(deadline) // if it fails, so does the read
		}
		n, err := s.conn.Read(buffer[len(buffer):cap(buffer)])
		if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			return fmt.Errorf("read from the replication connection: %w", err)
		}
		if n == 0 {
			continue
		}
		s.lastReceivedAt = now
		buffer = buffer[:len(buffer)+n]
		usedBytes, nextFrameBytes, err := s.enqueueFrames(buffer)
		if err != nil {
			return err
		}
		partialFrame := buffer[usedBytes:]
		if nextFrameBytes > readBufferBytes {
			buffer = slices.Grow(partialFrame, nextFrameBytes-len(partialFrame))
		} else {
			buffer = append(defaultBuffer, partialFrame...)
		}
		s.socket.isPaced = s.isInBacklog && nextFrameBytes <= readBufferBytes
	}
	return context.Cause(ctx)
}

// enqueueFrames queues the complete frames at the start of data. nextFrameBytes is the length of the partial frame
// after them, or 0 if that is not known.
func (s *Stream) enqueueFrames(data []byte) (usedBytes, nextFrameBytes int, err error) {
	committedBytes := 0
	for err == nil && len(data)-usedBytes >= frameHeaderBytes {
		length := 1 + int(bigEndian.Uint32(data[usedBytes+1:]))
		if length < frameHeaderBytes {
			return 0, 0, fmt.Errorf("replication frame has %d bytes, expected at least %d", length, frameHeaderBytes)
		}
		if usedBytes+length > len(data) {
			nextFrameBytes = length
			break
		}
		err = s.peekFrame(data[usedBytes], data[usedBytes+frameHeaderBytes:usedBytes+length])
		if err == nil {
			usedBytes += length
		}
		if !s.isInTransaction {
			committedBytes = usedBytes
		}
	}
	s.queue.put(data[:usedBytes], committedBytes)
	return usedBytes, nextFrameBytes, err
}

// peekFrame validates a frame, and records transaction boundaries and the server's requests for a reply.
func (s *Stream) peekFrame(frameType byte, body []byte) error {
	switch {
	case frameType == 'd' && len(body) > xlogDataHeaderBytes && body[0] == pglogrepl.XLogDataByteID:
		message := Message(body[xlogDataHeaderBytes:])
		switch {
		case message[0] == 'B' && len(message) >= beginBytes:
			sentMicros := int64(bigEndian.Uint64(body[17:])) + postgresEpochMicros
			s.isInTransaction = true
			s.isInBacklog = sentMicros-message.ParseBegin().CommitTimeMicros > minBacklogAge.Microseconds()
		case message[0] == 'C':
			s.isInTransaction = false
		}
	case frameType == 'd' && len(body) == keepaliveBytes && body[0] == pglogrepl.PrimaryKeepaliveMessageByteID:
		s.isReplyRequested = s.isReplyRequested || body[17] != 0
		s.isInBacklog = s.isInBacklog && s.isInTransaction
	case frameType == 'E' || frameType == 'N':
		return parseErrorOrNotice(frameType, body)
	case frameType == 'c' || frameType == 'C':
		return errors.New("the source has ended the replication stream")
	case frameType != 'W' && frameType != 'S':
		return NewProtocolError(frameType)
	}
	return nil
}

// parseErrorOrNotice returns nil for a notice that implies no lost change.
func parseErrorOrNotice(frameType byte, body []byte) error {
	var response pgproto3.ErrorResponse
	if err := response.Decode(body); err != nil {
		return fmt.Errorf("decode the server's error response: %w", err)
	}
	// From PostgreSQL 18 a missing publication is only a warning, and its changes are omitted.
	// The warning about a standby that the slot waits for has the same SQLSTATE, and loses nothing.
	isPublicationMissing := response.Code == pgclient.ObjectNotInPrerequisiteState &&
		response.Routine != "StandbySlotsHaveCaughtup"
	if frameType == 'E' || isPublicationMissing {
		return pgconn.ErrorResponseToPgError(&response)
	}
	return nil
}

func (s *Stream) sendStatusIfDue(now time.Time) error {
	if now.Sub(s.lastReceivedAt) > s.timeout {
		return fmt.Errorf("the source has been unresponsive for %s", s.timeout)
	}
	elapsed := now.Sub(s.lastStatusSent)
	isOverdue := elapsed >= min(s.timeout/4, StatusInterval)
	hasUpdate := s.isReplyRequested || s.options.GetConfirmableLSN() != s.confirmedLSN
	if isOverdue || hasUpdate && elapsed >= readTimeout/2 {
		return s.confirmSlot(now, isOverdue)
	}
	return nil
}

// confirmSlot sends a standby status update with the confirmable LSN as the write, flush and apply position.
// It is the only function that advances the slot's confirmed_flush_lsn.
func (s *Stream) confirmSlot(now time.Time, requestsReply bool) error {
	s.confirmedLSN = s.options.GetConfirmableLSN()
	s.lastStatusSent = now
	s.isReplyRequested = false
	status := []byte{pglogrepl.StandbyStatusUpdateByteID}
	for range 3 {
		status = bigEndian.AppendUint64(status, uint64(s.confirmedLSN))
	}
	status = bigEndian.AppendUint64(status, uint64(now.UnixMicro()-postgresEpochMicros))
	var replyFlag byte
	if requestsReply {
		replyFlag = 1
	}
	return s.send(&pgproto3.CopyData{Data: append(status, replyFlag)})
}

func (s *Stream) send(message pgproto3.FrontendMessage) error {
	frame, err := message.Encode(nil)
	if err != nil {
		return fmt.Errorf("encode a replication message: %w", err)
	}
	_ = s.conn.SetWriteDeadline(time.Now().Add(s.timeout)) // if it fails, so does the write
	if _, err := s.conn.Write(frame); err != nil {
		return fmt.Errorf("write to the replication connection: %w", err)
	}
	return nil
}
