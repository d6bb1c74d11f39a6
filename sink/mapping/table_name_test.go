package mapping

import (
	"strings"
	"testing"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/sink/driver"
)

func TestFormatTableName_ExpandsPlaceholders(t *testing.T) {
	schema := &envelope.RecordSchema{
		Topic: "srv.public.orders", Table: &envelope.Table{Source: "srv", Database: "db", Schema: "a.b", Name: `c."d`},
	}
	for _, test := range []struct {
		format                       string
		dots                         TopicDots
		expectedSchema, expectedName string
	}{
		{"${topic}", DotsToUnderscores, "", "srv_public_orders"},
		{"${topic}", DotsQualify, "public", "orders"},
		{"${topic}", DotsLiteral, "", "srv.public.orders"},
		{`dw."${topic}"`, DotsQualify, "dw", "srv.public.orders"},
		{"db.dw.k_${topic}", DotsToUnderscores, "dw", "k_srv_public_orders"},
		{"${source.schema}.${source.table}", DotsQualify, "a.b", `c."d`},
		{"${source.name}_${source.db}", DotsQualify, "", "srv_db"},
		{strings.Repeat("é", 40), DotsQualify, "", strings.Repeat("é", 31)},
	} {
		cfg := &Config{
			TableFormat: test.format, TopicDots: test.dots, Traits: driver.Traits{HasSchemas: true, MaxNameBytes: 63},
		}
		expected := driver.TableName{Schema: test.expectedSchema, Name: test.expectedName}
		actual, err := formatTableName(cfg, schema)
		if actual != expected || err != nil {
			t.Errorf("%s: expected %q, actual %q, %v", test.format, expected, actual, err)
		}
	}
}

func TestFormatTableName_UnknownSourceTable(t *testing.T) {
	_, err := formatTableName(&Config{TableFormat: "${source.table}"}, &envelope.RecordSchema{})
	if !errs.HasCode(err, errs.SinkTableNameInvalid) {
		t.Errorf("expected %s, actual %v", errs.SinkTableNameInvalid, err)
	}
}

// Source IDs are stored in the table metadata, and hashed into the names of snapshot work tables.
func TestFormatSourceID_StoredForm(t *testing.T) {
	for expected, table := range map[string]*envelope.Table{
		"records for dw.orders":  nil,
		"shop:db.public.orders":  {Source: "shop", Database: "db", Schema: "public", Name: "orders"},
		`"a.b":"c:d"."e\"f".g h`: {Source: "a.b", Database: "c:d", Schema: `e"f`, Name: "g h"},
	} {
		actual := formatSourceID(table, formatRawName("dw.${topic}", "orders"))
		if actual != expected {
			t.Errorf("expected %q, actual %q", expected, actual)
		}
		if table != nil && ParseSourceID(actual) != *table {
			t.Errorf("ParseSourceID(%q): expected %#v, actual %#v", actual, *table, ParseSourceID(actual))
		}
	}
}
