package cdc

import (
	"context"

	"github.com/jackc/pglogrepl"

	"github.com/walclock/walclock/cdc/event"
	"github.com/walclock/walclock/cdc/pgoutput"
	"github.com/walclock/walclock/cdc/replication"
	"github.com/walclock/walclock/cdc/request"
	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/cdc/snapshot"
	"github.com/walclock/walclock/cdc/sourcedb"
	"github.com/walclock/walclock/cdc/state"
	"github.com/walclock/walclock/envelope"
)

// transaction is the transaction whose messages are being scanned.
type transaction struct {
	isOpen bool
	// hasEvents is true once an event of it is queued, and hasOutput once one of those produces a record.
	hasEvents, hasOutput bool
	commitLSN, beginLSN  envelope.LSN
	commitTimeMicros     int64
	xid                  sourcedb.XID
	// lastSeq numbers every change that the slot sends, captured or not, so that positions are the same in a replay.
	lastSeq                     uint64
	beginMessage, originMessage []byte
	// writtenKeyHashes holds the deferrable keys that it has given to rows.
	writtenKeyHashes map[uint64]bool
}

// reservePositions numbers a change that produces up to recordCount records, and returns the first one's position.
func (t *transaction) reservePositions(recordCount uint64) envelope.Position {
	position := envelope.Position{LSN: t.commitLSN, Seq: t.lastSeq + envelope.SeqStep}
	t.lastSeq += recordCount * envelope.SeqStep
	return position
}

// getCursor returns how far the transaction has been scanned. endLSN is 0 until its commit is.
func (t *transaction) getCursor(endLSN envelope.LSN) state.Cursor {
	return state.Cursor{LSN: endLSN, CommitLSN: t.commitLSN, CommitTimeMicros: t.commitTimeMicros, Seq: t.lastSeq}
}

// scanner converts frames to queued events, and advances the checkpoint. It decodes no rows.
type scanner struct {
	config      *settings.Config
	checkpoints *state.Tracker
	queue       *event.Queue
	relations   *relationCache
	binder      *relationBinder
	schemas     *schemaTracker
	snapshots   *snapshot.Coordinator
	requests    *requestHandler
	inspector   *changeInspector

	transaction transaction
}

// reset discards the state of a stream that has been closed.
func (s *scanner) reset() {
	s.transaction = transaction{}
	s.relations.reset()
}

func (s *scanner) scan(ctx context.Context, frames []byte) (err error) {
	txn := &s.transaction
	for len(frames) > 0 {
		kind, lsn, message, rest := pgoutput.NextFrame(frames)
		frames = rest
		if kind == pgoutput.FrameXLogData {
			err = s.scanMessage(ctx, lsn, message)
		} else if kind == pgoutput.FrameKeepalive && !txn.isOpen {
			err = s.advanceTo(lsn)
		}
		if err != nil {
			return err
		}
	}
	if txn.isOpen && txn.hasOutput {
		s.checkpoints.RecordPartialTransaction(txn.getCursor(0))
	}
	return nil
}

func (s *scanner) scanMessage(ctx context.Context, lsn envelope.LSN, message pgoutput.Message) error {
	txn := &s.transaction
	kind := message.GetKind()
	switch {
	case kind == pgoutput.MessageChange && txn.isOpen:
		return s.scanChange(ctx, lsn, message)
	case kind == pgoutput.MessageBegin && !txn.isOpen:
		return s.scanBegin(lsn, message)
	case kind == pgoutput.MessageCommit && txn.isOpen:
		s.scanCommit(message.ParseCommitEndLSN())
		return nil
	case kind == pgoutput.MessageOrigin && txn.isOpen:
		txn.originMessage = append(txn.originMessage, message...)
		return nil
	case kind == pgoutput.MessageType:
		return nil
	}
	parsed, err := message.Parse()
	switch parsed := parsed.(type) {
	case *pglogrepl.RelationMessage:
		s.relations.put(parsed)
	case *pglogrepl.TruncateMessage:
		return s.scanTruncate(ctx, lsn, parsed)
	case *pglogrepl.LogicalDecodingMessage:
		return s.scanLogicalMessage(parsed)
	}
	return err
}

func (s *scanner) scanBegin(lsn envelope.LSN, message pgoutput.Message) error {
	begin := message.ParseBegin()
	if expected := s.checkpoints.GetExpectedCommit(); begin.CommitLSN == expected.CommitLSN {
		if begin.CommitTimeMicros != expected.CommitTimeMicros {
			return newMissingCommitError(expected.CommitLSN)
		}
		s.checkpoints.ClearExpectedCommit()
	}
	if err := s.advanceTo(begin.CommitLSN); err != nil {
		return err
	}
	s.transaction = transaction{
		isOpen:           true,
		commitLSN:        begin.CommitLSN,
		beginLSN:         lsn,
		commitTimeMicros: begin.CommitTimeMicros,
		xid:              begin.XID,
		beginMessage:     append(s.transaction.beginMessage[:0], message...),
		originMessage:    s.transaction.originMessage[:0],
	}
	return nil
}

func newMissingCommitError(commitLSN envelope.LSN) error {
	return replication.NewHistoryError("its last transaction, at %s, is not in this server's WAL, as after a restore",
		commitLSN)
}

func (s *scanner) scanCommit(endLSN envelope.LSN) {
	txn := &s.transaction
	if txn.hasEvents {
		position := envelope.Position{LSN: txn.commitLSN, Seq: txn.lastSeq + envelope.SeqStep}
		s.queue.Add(event.Event{
			Kind: event.KindCommit, LSN: endLSN, Position: position, IsSuppressed: s.suppressesBoundary(position),
		})
	}
	txn.isOpen = false
	s.checkpoints.RecordCommit(txn.getCursor(endLSN))
}

// suppressesBoundary reports whether the BEGIN or END at position produces no transaction metadata.
func (s *scanner) suppressesBoundary(position envelope.Position) bool {
	return s.config.Events.TransactionTopic == "" || s.checkpoints.Current.Cursor.Covers(position)
}

// advanceTo records that every transaction that committed below lsn has been scanned.
func (s *scanner) advanceTo(lsn envelope.LSN) error {
	if expectedLSN := s.checkpoints.GetExpectedCommit().CommitLSN; expectedLSN != 0 && lsn > expectedLSN {
		return newMissingCommitError(expectedLSN)
	}
	if err := s.snapshots.AdvanceTo(lsn); err != nil {
		return err
	}
	s.checkpoints.AdvanceTo(lsn)
	return nil
}

func (s *scanner) scanChange(ctx context.Context, lsn envelope.LSN, message pgoutput.Message) error {
	op, relationOID, tuples := message.ParseChange()
	recordCount := uint64(1)
	if _, startsWithNewTuple := pgoutput.CutNewTuple(tuples); op == envelope.OpUpdate && !startsWithNewTuple {
		recordCount = 2 // a change of the key becomes a delete and a create
	}
	position := s.transaction.reservePositions(recordCount)
	relation, err := s.binder.bind(ctx, relationOID, &s.transaction)
	if err != nil || relation.table == nil {
		return err
	}
	isDelivered := s.checkpoints.ShouldDeliver(relation.table, position)
	if isDelivered && relation.plan.NeedsInspection {
		if err := s.inspector.inspect(ctx, &s.transaction, relation, op, tuples); err != nil {
			return err
		}
	}
	if !s.config.SkipsOperation(op) {
		s.queueInTransaction(event.Event{
			Kind: event.KindChange, Op: op, Plan: relation.plan, Data: tuples, LSN: lsn, Position: position,
			IsDuringSnapshot: relation.table.HasUnfinishedSnapshot(), IsSuppressed: !isDelivered,
		})
	}
	return nil
}

// queueInTransaction queues an event of the open transaction, after its BEGIN. A suppressed event is needed only for
// the counts in transaction metadata.
func (s *scanner) queueInTransaction(e event.Event) {
	txn := &s.transaction
	if e.IsSuppressed && s.config.Events.TransactionTopic == "" {
		return
	}
	if !txn.hasEvents {
		position := envelope.Position{LSN: txn.commitLSN}
		begin := event.Event{
			Kind: event.KindBegin, Data: s.queue.Concat(txn.beginMessage, txn.originMessage),
			LSN: txn.beginLSN, Position: position, IsSuppressed: s.suppressesBoundary(position),
		}
		s.queue.Add(begin)
		txn.hasEvents = true
		txn.hasOutput = !begin.IsSuppressed
	}
	txn.hasOutput = txn.hasOutput || !e.IsSuppressed
	s.queue.Add(e)
}

func (s *scanner) scanTruncate(ctx context.Context, lsn envelope.LSN, message *pglogrepl.TruncateMessage) error {
	for _, oid := range message.RelationIDs {
		position := s.transaction.reservePositions(2) // Debezium's record and the control event
		relation, err := s.binder.bind(ctx, oid, &s.transaction)
		if err != nil {
			return err
		}
		t := relation.table
		if t == nil {
			continue
		}
		// The truncate must not remove the rows of a partition that was dropped just before it.
		if t.Schema.IsPartitioned && !s.schemas.isNewerThan(position.LSN) {
			if err := s.schemas.Refresh(ctx); err != nil {
				return err
			}
		}
		if s.config.SkipsOperation(envelope.OpTruncate) {
			continue
		}
		isDelivered := s.checkpoints.ShouldDeliver(t, position)
		s.queueInTransaction(event.Event{
			Kind: event.KindTruncate, Plan: relation.plan, Table: t, LSN: lsn, Position: position,
			IsDuringSnapshot: t.HasUnfinishedSnapshot(), IsSuppressed: !isDelivered,
		})
	}
	return nil
}

func (s *scanner) scanLogicalMessage(message *pglogrepl.LogicalDecodingMessage) error {
	txn := &s.transaction
	// A non-transactional message is identified by the LSN at which it ends.
	endLSN := envelope.LSN(message.LSN)
	position := envelope.Position{LSN: endLSN - 1, Seq: envelope.SeqStep}
	var xid sourcedb.XID
	if txn.isOpen {
		position = txn.reservePositions(1)
		xid = txn.xid
	} else if err := s.advanceTo(position.LSN); err != nil {
		return err
	}
	e := event.Event{
		Kind: event.KindMessage, Message: message, LSN: endLSN, Position: position,
		IsSuppressed: s.checkpoints.Current.Cursor.Covers(position),
	}
	switch {
	case message.Prefix == request.MessagePrefix:
		if !e.IsSuppressed {
			requestsCheckpoint := s.requests.handleMessage(message, xid, position.LSN)
			s.queue.HasOutput = s.queue.HasOutput || requestsCheckpoint
		}
	case !s.config.MessagePrefixes.Allows(message.Prefix):
	case txn.isOpen:
		s.queueInTransaction(e)
	default:
		s.queue.Add(e)
	}
	if txn.isOpen {
		return nil
	}
	return s.advanceTo(endLSN)
}
