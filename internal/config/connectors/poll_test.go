package connectors

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/walclock/walclock/cdc/poll"
	"github.com/walclock/walclock/internal/config"
)

func readPolling(lines ...string) (poll.Config, error) {
	values := map[string]string{
		"connection.url": "jdbc:mysql://db/shop", "connection.user": "u", "mode": "bulk", "topic.prefix": "t",
	}
	given := map[string]string{}
	for _, line := range lines {
		key, value, _ := strings.Cut(line, "=")
		given[key] = value
	}
	maps.Copy(values, given)
	k := config.NewKeys(values)
	cfg := ParsePollingSource(k)
	return cfg, k.Err()
}

func TestParsePollingSource_AcceptsValueVariants(t *testing.T) {
	cfg, err := readPolling(`mode= "Timestamp+Incrementing"`, `query="SELECT 'a' AS "b" FROM t; # all"`,
		"db.timezone=GMT+8",
		`timestamp.column.name= changed , "made"`, "timestamp.initial=-1", "numeric.precision.mapping=true",
		"connection.url=jdbc:mysql://db/shop?zeroDateTimeBehavior=CONVERT_TO_NULL", "quote.sql.identifiers=NEVER")
	if err != nil {
		t.Fatal(err)
	}
	if cfg.Mode != poll.TimestampIncrementing || cfg.Query != `SELECT 'a' AS "b" FROM t` ||
		cfg.Zone.Offset(0) != 8*3600 ||
		!slices.Equal(cfg.TimestampColumns[0].Columns, []string{"changed", "made"}) || !cfg.InitialNow ||
		cfg.Numeric != poll.NumericPrecisionOnly || !cfg.ZeroDatesAsNull {
		t.Errorf("got %+v", cfg)
	}
}

func TestParsePollingSource_ColumnMappings(t *testing.T) {
	cfg, err := readPolling("mode=timestamp", `timestamp.columns.mapping=shop\.(?:a|b):[changed | made], .*\.c:at`)
	if err != nil {
		t.Fatal(err)
	}
	if rules := cfg.TimestampColumns; len(rules) != 2 || !rules[0].Match("shop.b") || rules[0].Match("shop.c") ||
		!slices.Equal(rules[0].Columns, []string{"changed", "made"}) ||
		!slices.Equal(rules[1].Columns, []string{"at"}) {
		t.Errorf("got %+v", rules)
	}
}

func TestParsePollingSource_RejectsInvalidConfig(t *testing.T) {
	for expected, lines := range map[string][]string{
		"mode is missing":                     {"mode="},
		"timestamp.column.name is missing":    {"mode=timestamp"},
		"query holds more than one statement": {"query=SELECT 1; SELECT 2"},
		"query holds only comments":           {"query=-- the orders SELECT * FROM orders"},
		"topic.prefix is missing":             {"query=SELECT 1", "topic.prefix="},
		"query cannot be given together":      {"query=SELECT 1", "table.whitelist=a"},
		"query.suffix limits the rows": {
			"mode=timestamp", "timestamp.column.name=at", "query.suffix=limit 10",
		},
		"the nearest is poll.interval.ms":        {"poll.intervall.ms=1"},
		`db.timezone "Mars/Olympus"`:             {"db.timezone=Mars/Olympus"},
		`table.types holds "SYNONYM"`:            {"table.types=table,SYNONYM"},
		`timestamp.initial is "2020-01-01"`:      {"timestamp.initial=2020-01-01"},
		`incrementing.column.mapping holds "id"`: {"incrementing.column.mapping=id"},
		"names several columns":                  {"incrementing.column.name=a,b"},
		"would invent dates":                     {"connection.url=jdbc:mysql://db/shop?zeroDateTimeBehavior=round"},
		"connection.url is for another database": {"connection.url=jdbc:sqlserver://db/shop"},
	} {
		if _, err := readPolling(lines...); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%q returned %v; expected %s", lines, err, expected)
		}
	}
}
