package relational

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/walclock/walclock/sink/driver"
)

// recordingExecutor records statements, and returns rows for every query.
type recordingExecutor struct {
	statements []string
	rows       [][]string
}

func (e *recordingExecutor) Exec(_ context.Context, statements string) error {
	e.statements = append(e.statements, strings.TrimSuffix(statements, "; "))
	return nil
}

func (e *recordingExecutor) Query(context.Context, string) ([][]string, error) { return e.rows, nil }

func (e *recordingExecutor) EnableDryRun(func(string)) {}

func (e *recordingExecutor) Close() {}

func newTestTransaction(state transactionState) (*transaction, *recordingExecutor) {
	dialect := &Dialect{Literal: strconv.Quote, WrapFullScan: func(statements string) string { return statements }}
	executor := &recordingExecutor{rows: [][]string{{allEntries}}}
	owner := &ownership{dialect: dialect, entryNames: []string{allEntries}}
	return &transaction{dialect: dialect, executor: executor, owner: owner, state: state}, executor
}

func TestTransaction_Transitions(t *testing.T) {
	ctx := t.Context()
	transitions := map[string]func(*transaction) error{
		"metadata":  func(tx *transaction) error { return tx.execMetadata(ctx, "M") },
		"rows":      func(tx *transaction) error { return tx.execFullScan(ctx, "A", "B") },
		"dirty":     func(tx *transaction) error { return tx.ensureState(ctx, txDirty) },
		"savepoint": func(tx *transaction) error { return tx.setSavepoint(ctx) },
		"rollback":  func(tx *transaction) error { return tx.rollBack(ctx) },
		"commit":    func(tx *transaction) error { return tx.commit(ctx, "C") },
	}
	for _, test := range []struct {
		from        transactionState
		transition  string
		to          transactionState
		expectedSQL string
	}{
		{txIdle, "metadata", txOpen, "BEGIN; M"},
		{txDirty, "metadata", txDirty, "M"},
		{txIdle, "rows", txDirty, "BEGIN; A; B"},
		{txOpen, "rows", txDirty, "A; B"},
		{txSavepoint, "rows", txSavepoint, "A; B"},
		{txIdle, "dirty", txDirty, "BEGIN"},
		{txOpen, "dirty", txDirty, ""},
		{txIdle, "savepoint", txSavepoint, "BEGIN; SAVEPOINT walclock"},
		{txDirty, "savepoint", txSavepoint, "SAVEPOINT walclock"},
		{txSavepoint, "savepoint", txSavepoint, "RELEASE SAVEPOINT walclock; SAVEPOINT walclock"},
		{txSavepoint, "rollback", txIdle, "ROLLBACK"},
		{txIdle, "commit", txIdle, "BEGIN; C; COMMIT"},
		{txSavepoint, "commit", txIdle, "C; COMMIT"},
	} {
		tx, executor := newTestTransaction(test.from)
		err := transitions[test.transition](tx)
		actualSQL := strings.Join(executor.statements, "; ")
		if err != nil || tx.state != test.to || actualSQL != test.expectedSQL {
			t.Errorf("%+v: state is %d, SQL is %q, error is %v", test, tx.state, actualSQL, err)
		}
	}
}

func TestTransaction_AfterCommitStatementsRunOnce(t *testing.T) {
	tx, executor := newTestTransaction(txDirty)
	tx.scheduleAfterCommit("DROP a")
	tx.scheduleAfterCommit("DROP b")
	tx.cancelAfterCommit("DROP a")
	err := errors.Join(tx.commit(t.Context()), tx.commit(t.Context()))
	expected := []string{"COMMIT; DROP b", "BEGIN", "COMMIT"}
	if err != nil || !slices.Equal(executor.statements, expected) {
		t.Errorf("statements are %q, expected %q; error is %v", executor.statements, expected, err)
	}
}

func TestTransaction_FencedSessionDoesNotCommit(t *testing.T) {
	tx, executor := newTestTransaction(txDirty)
	executor.rows = nil
	err := tx.commit(t.Context(), "C")
	if !errors.Is(err, driver.ErrFenced) || executor.statements != nil {
		t.Errorf("error is %v after statements %q, expected ErrFenced and none", err, executor.statements)
	}
}
