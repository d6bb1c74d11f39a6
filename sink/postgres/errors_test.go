package postgres

import (
	"cmp"
	"errors"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/relational"
)

func TestClassifyError_RetryableErrors(t *testing.T) {
	for name, server := range map[string]*pgconn.PgError{
		"read-only":            {Code: "25006"},
		"deadlock":             {Code: "40P01"},
		"full disk":            {Code: "53100"},
		"too many connections": {Code: "53300", SeverityUnlocalized: "FATAL"},
		"lock timeout":         {Code: "55P03"},
		"shutdown":             {Code: "57P01", SeverityUnlocalized: "FATAL"},
		"lost statement":       {Code: "26000"},
		"wraparound":           {Code: "54000", Routine: "GetNewTransactionId"},
		"multixact wraparound": {Code: "54000", Routine: "GetNewMultiXactId"},
		"standby": {
			Code: "0A000", Message: "cannot access temporary or unlogged relations during recovery",
		},
		"standby's function": {Code: "55000", Message: "recovery is in progress"},
	} {
		server.SeverityUnlocalized = cmp.Or(server.SeverityUnlocalized, "ERROR")
		err := classifyError(server)
		if _, isUnclassified := errors.AsType[*relational.UnclassifiedError](err); isUnclassified || errs.IsFatal(err) {
			t.Errorf("%s: error is %T (%v), expected a retryable error", name, err, err)
		}
	}
}

func TestClassifyError_OversizedIndexEntryIsRowError(t *testing.T) {
	err := classifyError(&pgconn.PgError{
		Code: "54000", SeverityUnlocalized: "ERROR", Routine: "index_form_tuple_context",
	})
	if _, isRowError := errors.AsType[*driver.RowError](err); !isRowError {
		t.Errorf("error is %T (%v), expected a RowError", err, err)
	}
}
