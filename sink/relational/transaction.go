package relational

import (
	"context"
	"slices"
	"strings"
)

// transactionState is the state of a session's transaction. It only increases, until the transaction ends.
type transactionState uint8

const (
	// txIdle has no open transaction.
	txIdle transactionState = iota
	// txOpen has written at most metadata and DDL, so it can commit early.
	txOpen
	// txDirty has written rows, and must commit together with the checkpoint.
	txDirty
	// txSavepoint is txDirty with the savepoint of the latest write.
	txSavepoint
)

// transaction is a session's one transaction. It begins with the first statement that needs it, in the same round trip.
type transaction struct {
	dialect  *Dialect
	executor Executor
	owner    *ownership

	state transactionState
	// afterCommit holds DDL that would commit implicitly, and therefore runs after the next commit.
	afterCommit []string
}

func (t *transaction) isOpen() bool { return t.state >= txOpen }

func (t *transaction) isDirty() bool { return t.state >= txDirty }

// advance raises the state to at least state, and returns the statement prefix that opens a transaction if none is.
func (t *transaction) advance(state transactionState) (begin string) {
	if t.state == txIdle {
		begin = "BEGIN; "
	}
	t.state = max(t.state, state)
	return begin
}

// ensureState raises the state to at least state without running another statement.
func (t *transaction) ensureState(ctx context.Context, state transactionState) error {
	begin := t.advance(state)
	if begin == "" {
		return nil
	}
	return t.executor.Exec(ctx, begin)
}

// execMetadata runs a statement that writes only metadata tables.
func (t *transaction) execMetadata(ctx context.Context, statement string) error {
	begin := t.advance(txOpen)
	return t.executor.Exec(ctx, begin+statement)
}

// execFullScan runs statements that read and change whole tables.
func (t *transaction) execFullScan(ctx context.Context, statements ...string) error {
	begin := t.advance(txDirty)
	return t.executor.Exec(ctx, begin+t.dialect.WrapFullScan(strings.Join(statements, "; ")))
}

// setSavepoint replaces the transaction's savepoint.
func (t *transaction) setSavepoint(ctx context.Context) error {
	release := ""
	if t.state == txSavepoint {
		release = "RELEASE SAVEPOINT walclock; "
	}
	begin := t.advance(txSavepoint)
	return t.executor.Exec(ctx, release+begin+"SAVEPOINT walclock")
}

func (t *transaction) rollBackToSavepoint(ctx context.Context) error {
	return t.executor.Exec(ctx, "ROLLBACK TO SAVEPOINT walclock")
}

// rollBack returns to txIdle, and discards the statements that were to follow the commit.
func (t *transaction) rollBack(ctx context.Context) error {
	t.state = txIdle
	t.afterCommit = nil
	return t.executor.Exec(ctx, "ROLLBACK")
}

// commit runs finalStatements, commits and returns to txIdle. It returns [driver.ErrFenced] instead if another session
// has claimed the checkpoint.
func (t *transaction) commit(ctx context.Context, finalStatements ...string) error {
	if err := t.ensureState(ctx, txOpen); err != nil {
		return err
	}
	// The row lock blocks a claim until the commit, so a new owner reads a checkpoint that no longer changes.
	if err := t.owner.verify(ctx, t.executor, "FOR UPDATE"); err != nil {
		return err
	}
	statements := slices.Concat(finalStatements, []string{"COMMIT"}, t.afterCommit)
	t.state = txIdle
	t.afterCommit = nil
	return t.executor.Exec(ctx, strings.Join(statements, "; "))
}

func (t *transaction) scheduleAfterCommit(statement string) {
	t.afterCommit = append(t.afterCommit, statement)
}

func (t *transaction) cancelAfterCommit(statement string) {
	t.afterCommit = slices.DeleteFunc(t.afterCommit, func(scheduled string) bool { return scheduled == statement })
}
