package poll

import (
	"strings"
	"testing"
)

func TestTrimStatement_TrailingTokens(t *testing.T) {
	const both, postgres, mysql = "both", "postgres", "mysql"
	for _, c := range []struct{ dialect, statement, ending string }{
		{both, "SELECT 1", ""},
		{both, "SELECT 1", " ; ;\n"},
		{both, "SELECT 1", "; -- it's all; there is"},
		{both, "SELECT 1", " /* a; b */ ; /* 'c */"},
		{both, "SELECT 1", " --"},
		{both, "-- first;\nSELECT ';', 'it''s; --' /* ; */ FROM t", ";"},
		{both, `SELECT "a;b" FROM größe`, ";"},
		{postgres, `SELECT '\'`, ";"},
		{postgres, `SELECT E'\';', e'a''\';'`, ";"},
		{postgres, `SELECT $$;$$, $q$ $$; $q$, a$b$`, ";"},
		{postgres, "SELECT 1 /* a /* ; */ ; */ + 1 # 2", "--x"},
		{mysql, `SELECT '\';', "\";"`, "; # done; really"},
		{mysql, "SELECT `a;b`, 1--1, $a$", " /* /* */"},
	} {
		for _, dialect := range []string{postgres, mysql} {
			if c.dialect != both && c.dialect != dialect {
				continue
			}
			if actual, err := TrimStatement(c.statement+c.ending, dialect == mysql); actual != c.statement ||
				err != nil {
				t.Errorf("%s: %q became %q, %v", dialect, c.statement+c.ending, actual, err)
			}
		}
	}
}

func TestTrimStatement_SecondStatement(t *testing.T) {
	for _, mysql := range []bool{false, true} {
		if actual, err := TrimStatement("SELECT 1; /* and */ SELECT 2", mysql); err == nil {
			t.Errorf("got %q", actual)
		}
	}
}

func TestMayAddNulls_IgnoresQuotesAndComments(t *testing.T) {
	if !mayAddNulls("SELECT * FROM a left join b USING (id)") ||
		mayAddNulls(`SELECT "left", 'full', leftover /* right */ FROM a`) {
		t.Error("expected true only for the query with an outer join")
	}
}

func FuzzTrimStatement(q *testing.F) {
	q.Add("SELECT $a$;$a$, E'\\'' /* /* */ */; -- x", false)
	q.Add("SELECT `;`, '\\'' # x\n;", true)
	q.Fuzz(func(t *testing.T, sql string, mysql bool) {
		if actual, err := TrimStatement(sql, mysql); err == nil && !strings.HasPrefix(sql, actual) {
			t.Errorf("%q became %q", sql, actual)
		}
	})
}
