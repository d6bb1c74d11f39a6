package mysql

import (
	"errors"
	"testing"

	gomysql "github.com/go-sql-driver/mysql"

	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/sink/relational"
)

func TestClassifyError_NumberOverridesSQLState(t *testing.T) {
	for _, c := range []struct {
		name    string
		number  uint16
		state   string
		isFatal bool
	}{
		{"packet too large", 1153, "08S01", true},
		{"sort buffer too small", 1038, "HY001", true},
		{"server shutting down", 1053, "08S01", false},
		{"too many connections of a user", 1203, "42000", false},
		{"lock wait timeout", 1205, "HY000", false},
	} {
		err := classifyError(&gomysql.MySQLError{Number: c.number, SQLState: [5]byte([]byte(c.state))})
		if errs.IsFatal(err) != c.isFatal {
			t.Errorf("%s: error is %v, expected isFatal=%t", c.name, err, c.isFatal)
		}
	}
}

func TestClassifyError_RetryableErrors(t *testing.T) {
	for name, c := range map[string]struct {
		number         uint16
		state, message string
	}{
		"too many connections":     {1040, "08004", ""},
		"deadlock":                 {1213, "40001", ""},
		"Galera node not ready":    {1047, "08S01", ""},
		"super_read_only":          {1290, "HY000", ""},
		"read-only schema":         {3989, "HY000", ""},
		"offline mode":             {3032, "HY000", ""},
		"group member not online":  {3796, "HY000", ""},
		"new primary catching up":  {3781, "HY000", ""},
		"undo log full":            {3019, "HY000", ""},
		"proxy without its server": {2013, "HY000", ""},
		"disk full on CREATE TABLE": {
			1005, "HY000", "Can't create table `d`.`t` (errno: 28 \"No space left on device\")",
		},
	} {
		err := classifyError(&gomysql.MySQLError{
			Number: c.number, SQLState: [5]byte([]byte(c.state)), Message: c.message,
		})
		if _, isUnclassified := errors.AsType[*relational.UnclassifiedError](err); isUnclassified || errs.IsFatal(err) {
			t.Errorf("%s: error is %T (%v), expected a retryable error", name, err, err)
		}
	}
}
