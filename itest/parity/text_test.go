package parity

import (
	"fmt"
	"strings"
	"testing"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/connect"
	"github.com/walclock/walclock/envelope/converter"
	"github.com/walclock/walclock/envelope/pgtext"
	"github.com/walclock/walclock/envelope/wire"
	"github.com/walclock/walclock/itest/servers"
)

const outputSettings = `SET DateStyle = ISO; SET IntervalStyle = postgres; SET extra_float_digits = 3;
	SET bytea_output = hex; SET lc_monetary = 'C'; SET TimeZone = 'Europe/Amsterdam'` // whose old offsets have seconds

// boundaryValues are edge cases for which PostgreSQL is the oracle, by type name in the catalog.
var boundaryValues = map[string][]string{
	"date": {
		"4714-11-24 BC", "0001-12-31 BC", "0001-02-29 BC", "0001-01-01", "1582-10-10", "5874897-12-31", "infinity",
		"-infinity",
	},
	"timestamp": {
		"4714-11-24 00:00 BC", "0001-12-31 23:59:59.999999 BC", "1969-12-31 23:59:59.5", "294276-12-31 23:59:59.999999",
		"infinity",
	},
	"timestamptz": {
		"4714-11-24 00:00Z BC", "1800-01-01 00:00Z", "1930-06-01 12:00Z", "294276-12-31 20:00:00.000001Z", "-infinity",
	},
	"time":    {"00:00", "24:00", "23:59:59.999999"},
	"timetz":  {"24:00-15:59:59", "00:00+15:59:59", "12:00:00.5+05:30"},
	"float4":  {"1e-45", "3.4028235e38", "0.0001", "0.00001", "999999", "1000000", "-0", "NaN", "-Infinity"},
	"float8":  {"5e-324", "1.7976931348623157e308", "0.0001", "0.00001", "999999999999999", "1e15", "Infinity"},
	"numeric": {"NaN", "-Infinity", "1e1000", "-1e-1000", "0.000", "1.500"},
	"int8":    {"-9223372036854775808", "9223372036854775807"},
	"interval": {
		"0", "-178000000 years", "1 mon -1 day +1 second", "-1 day 1 second", "1 day", "-0.000001 seconds",
		"2000000000 hours",
	},
	"varbit":  {"", "0", "00100"},
	"text":    {"", "NULL", "null", " a", `"`, `\`, "{}", "a,b", "\v", "é"},
	"bytea":   {"", `\x00ff`},
	"box":     {"(1,2),(3,4)"},
	"path":    {"[(1,2)]", "((1,2),(3,4))"},
	"polygon": {"((1,2))", "((1,2),(3,4),(0,NaN))", "((1,2),(3,4),(1,2))"},
	"lseg":    {"(1,2),(3,4)"},
	"line":    {"{1,-1,0.5}"},
	"circle":  {"<(1,2),3e-9>"},
	"point":   {"(1e300,NaN)"},
	"hstore":  {"", `"a\"=>"=>"\\", b=>NULL`},
}

// PostgreSQL's text output round-trips unchanged through every mode, JSON and walclock's headers.
func TestPostgresText_RoundTripInEveryMode(t *testing.T) {
	db := servers.NewPostgresDatabase(t)
	db.Exec(t, userTypesSQL)
	conn, err := db.Pool.Acquire(t.Context())
	servers.Must(t, err)
	defer conn.Release()
	_, err = conn.Exec(t.Context(), outputSettings)
	servers.Must(t, err)
	queryText := func(expression string) (text string) {
		if err := conn.QueryRow(t.Context(), "SELECT format('%s', "+expression+")").Scan(&text); err != nil {
			t.Fatalf("%s: %v", expression, err)
		}
		return text
	}
	for name, values := range boundaryValues {
		var literals []string
		for _, value := range values {
			literals = append(literals, quoteLiteral(value)+"::"+name)
			assertTextRoundTrip(t, name, false, queryText(literals[len(literals)-1]))
		}
		list := "ARRAY[NULL, " + strings.Join(literals, ", ") + "]"
		for _, array := range []string{
			"'{}'::" + name + "[]", list, fmt.Sprintf("ARRAY[%s, %[1]s]", list),
			fmt.Sprintf("array_fill(%s, '{1,2,1,1,1,2}', '{-3,1,0,1,1,7}')", literals[0]),
		} {
			assertTextRoundTrip(t, name, true, queryText(array))
		}
	}
}

func assertTextRoundTrip(t *testing.T, name string, array bool, text string) {
	t.Helper()
	var a envelope.Arena
	for n := range timeModes {
		settings := generateSettings(n)
		s := connect.NewColumnSchema(envelope.Origin{Type: name, Size: envelope.Unsized}, connect.Modes{
			Time:           connect.TimeMode(settings["time.precision.mode"]),
			Decimal:        connect.DecimalMode(settings["decimal.handling.mode"]),
			Binary:         envelope.BinaryMode(settings["binary.handling.mode"]),
			Interval:       connect.IntervalMode(settings["interval.handling.mode"]),
			HStore:         connect.HStoreMode(settings["hstore.handling.mode"]),
			UnknownAsBytes: settings["include.unknown.datatypes"] == "true",
		}, connect.Column{Array: array})
		v, err := pgtext.NewParser(s)([]byte(text), &a)
		if err != nil {
			t.Fatalf("%s %s: %v", name, text, err)
		}
		decoded := decodeRecord(t, wire.NewDecoder(converter.Formats{}),
			encodeRecord(t, converter.Formats{}, &envelope.Record{Schema: &envelope.RecordSchema{Value: s}, Value: v}))
		if actual := pgtext.NewFormatter(decoded.Schema.Value)(nil, decoded.Value); string(actual) != text {
			t.Errorf("%s %s was decoded as %s under %v", name, text, actual, settings)
		}
	}
}
