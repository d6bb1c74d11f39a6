package connectors

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/walclock/walclock/cdc/poll"
	"github.com/walclock/walclock/internal/config"
	"github.com/walclock/walclock/internal/tz"
)

// ParsePollingSource reads the keys of Confluent's JdbcSourceConnector.
func ParsePollingSource(k config.Keys) poll.Config {
	cfg := poll.Config{
		TopicPrefix: k.String("topic.prefix", "",
			"The prefix of each table's topic. With query, it is the whole topic."),
		Mode: poll.Mode(k.Choice("mode", "", "How a poll distinguishes new rows from those already read.",
			string(poll.Bulk), string(poll.Incrementing), string(poll.Timestamp), string(poll.TimestampIncrementing))),
		Interval: max(k.Millis("poll.interval.ms", 5*time.Second, "The interval between polls."),
			time.Millisecond),
		TableInterval: k.Millis("table.poll.interval.ms", time.Minute, "How often to poll for new tables."),
		MaxBatchRows: k.Int("batch.max.rows", 0, 0, math.MaxInt32,
			"The maximum number of rows in a batch. Rows that share a "+
				"timestamp stay together. With 0, only the byte limit applies."),
	}
	if config.Unquote(k.GetEntry("mode").GetRawValue()) == "" {
		k.Reject("mode", "is missing: use bulk, incrementing, timestamp or timestamp+incrementing")
	}
	readPollingConnection(k, &cfg)
	readPollingQuery(k, &cfg)
	readPollingTables(k, &cfg)
	readPollingColumns(k, &cfg)
	readPollingStart(k, &cfg)
	readPollingTypes(k, &cfg)

	k.Ignore("max.buffer.size", "poll.linger.ms", "query.retry.attempts", "table.monitoring.startup.polling.limit.ms")
	k.Choice("quote.sql.identifiers", "always",
		"Names are always quoted. They are matched exactly and then in any letter case, "+
			"which serves for `never` too.", "always", "never")
	return cfg
}

func readPollingConnection(k config.Keys, cfg *poll.Config) {
	target := readJDBCConnection(k)
	if target.mysql != nil {
		cfg.GetMySQLConfig = target.mysql.NewDriverConfig
	} else {
		cfg.GetPostgresConfig = target.postgres
	}
	for name, value := range target.parameters {
		if strings.EqualFold(name, "zeroDateTimeBehavior") {
			cfg.ZeroDatesAsNull = strings.EqualFold(strings.ReplaceAll(value, "_", ""), "convertToNull")
			if strings.EqualFold(value, "round") {
				k.Reject(jdbcURLKey, "has %s=%s, which would invent dates: use convertToNull", name, value)
			}
		}
	}
	k.Ignore("connection.loginTimeout")

	level := k.Choice("transaction.isolation.mode", "DEFAULT", "The isolation level of each poll.",
		"DEFAULT", "READ_UNCOMMITTED", "READ_COMMITTED", "REPEATABLE_READ", "SERIALIZABLE")
	if level != "DEFAULT" {
		cfg.Isolation = strings.ReplaceAll(level, "_", " ")
	}
}

func readPollingQuery(k config.Keys, cfg *poll.Config) {
	statement := func(key, doc string) string {
		given := config.TrimOuterQuotes(k.Verbatim(key, "", doc))
		sql, err := poll.TrimStatement(given, cfg.GetMySQLConfig != nil)
		if err != nil {
			k.Reject(key, "%v", err)
		} else if sql == "" && strings.TrimSpace(given) != "" {
			k.Reject(key,
				"holds only comments: a -- comment lasts to the end of its line, and continued lines are one line")
		}
		return sql
	}
	cfg.Query = statement(k.ResolveAlias("query", "query.masked"),
		"A SELECT to read in place of tables. It may have any clause of its own.")
	cfg.QuerySuffix = statement("query.suffix", "SQL to end each poll's SELECT with.")
	if cfg.Query != "" && cfg.TopicPrefix == "" {
		k.Reject("topic.prefix", "is missing: with query, it names the topic")
	}
	if cfg.Mode == poll.Timestamp && poll.HasKeyword(cfg.QuerySuffix, cfg.GetMySQLConfig != nil, "LIMIT", "FETCH") {
		k.Reject("query.suffix",
			"limits the rows, which in mode timestamp would lose those that share the last one's timestamp: "+
				"remove it, since rows are streamed in bounded batches anyway, or use mode timestamp+incrementing")
	}
}

var tableTypes = []string{"TABLE", "VIEW", "PARTITIONED TABLE", "MATERIALIZED VIEW", "FOREIGN TABLE"}

func readPollingTables(k config.Keys, cfg *poll.Config) {
	patterns := func(key, doc string) func(string) bool {
		list := k.List(key, "", doc)
		if list != nil {
			return compileMatcher(k, key, "(?:"+strings.Join(list, ")|(?:")+")")
		}
		return nil
	}
	s := poll.TableSelection{
		IncludedNames: k.List("table.whitelist", "",
			"The tables to read, by bare or qualified name. With no list, every table is read."),
		ExcludedNames: k.List("table.blacklist", "", "Tables to exclude, by bare or qualified name."),
		Include: patterns("table.include.list",
			"Regular expressions that match the qualified names of the tables to read."),
		Exclude: readPollingExclusions(k),
		Catalog: k.String("catalog.pattern", "",
			"A LIKE pattern for the databases to read. Without it, MySQL's is the one in the URL."),
		Schema: k.String("schema.pattern", "",
			"A LIKE pattern for the schemas to read, which in MySQL are databases."),
	}
	for _, given := range k.List("table.types", "TABLE",
		"The kinds of table to read, out of: "+strings.Join(tableTypes, ", ")+".") {
		s.Types = append(s.Types, strings.ToUpper(given))
		if !slices.Contains(tableTypes, strings.ToUpper(given)) {
			k.Reject("table.types", "holds %q: use any of %s", given, strings.Join(tableTypes, ", "))
		}
	}
	if cfg.Query != "" && (s.IncludedNames != nil || s.ExcludedNames != nil || s.Include != nil || s.Exclude != nil) {
		k.Reject("query", "cannot be given together with a list of tables: keep one of them")
	}
	cfg.Tables = s
}

func readPollingExclusions(k config.Keys) (patterns []poll.Pattern) {
	const key = "table.exclude.list"
	list := k.ListText(key, ',', "Regular expressions that match the qualified names of tables to exclude.")
	for _, text := range config.SplitPatterns(list, ',') {
		patterns = append(patterns, poll.Pattern{Text: text, Match: compileMatcher(k, key, text)})
	}
	return patterns
}

func readPollingColumns(k config.Keys, cfg *poll.Config) {
	cfg.AllowNullable = !k.Bool("validate.non.null", true,
		"Whether a table is rejected when the mode's columns may be NULL, and a query when they are.")
	cfg.TimestampColumns = readColumnRules(k, cfg,
		"timestamp.column.name", "The timestamp columns. The first that is not NULL counts.",
		"timestamp.columns.mapping",
		"The timestamp columns by table, as `REGEX:[COLUMN|COLUMN]`, with commas between tables.")
	cfg.IncrementingColumns = readColumnRules(k, cfg,
		"incrementing.column.name", "The incrementing column. Without it, the table's auto-increment column is taken.",
		"incrementing.column.mapping",
		"The incrementing column by table, as `REGEX:COLUMN`, with commas between tables.")
	if cfg.Mode.UsesTimestamp() && cfg.TimestampColumns == nil {
		k.Reject("timestamp.column.name", "is missing: mode %s needs it", cfg.Mode)
	}
	if slices.ContainsFunc(cfg.IncrementingColumns, func(r poll.ColumnRule) bool { return len(r.Columns) > 1 }) {
		k.Reject("incrementing.column.name", "or its mapping names several columns for a table: name one")
	}
}

func readColumnRules(
	k config.Keys, cfg *poll.Config, key, doc, mappingKey, mappingDoc string,
) (rules []poll.ColumnRule) {
	for _, entry := range k.List(mappingKey, "", mappingDoc) {
		colon := strings.LastIndexByte(entry, ':')
		var columns []string
		for name := range strings.SplitSeq(strings.Trim(entry[colon+1:], "[] "), "|") {
			columns = append(columns, config.Unquote(name))
		}
		if colon <= 0 || slices.Contains(columns, "") {
			k.Reject(mappingKey, "holds %q. %s", entry, mappingDoc)
			continue
		}
		rules = append(rules, poll.ColumnRule{
			Match: compileMatcher(k, mappingKey, strings.TrimSpace(entry[:colon])), Columns: columns,
		})
	}
	columns := k.List(key, "", doc)
	switch {
	case rules != nil && cfg.Query != "":
		k.Reject(mappingKey, "applies to tables, and query has none: use %s", key)
	case rules != nil && columns != nil:
		k.Reject(key, "cannot be given together with %s: keep one of them", mappingKey)
	case columns != nil:
		return []poll.ColumnRule{{Columns: columns}}
	}
	return rules
}

func readPollingStart(k config.Keys, cfg *poll.Config) {
	cfg.Delay = k.Millis("timestamp.delay.interval.ms", 0,
		"How far polls stay behind the oldest open transaction. 0 means 5 s in MySQL and on a PostgreSQL standby, "+
			"and otherwise 1 s in the timestamp modes.")
	initial := k.String("timestamp.initial", "",
		"The timestamp after which reading begins, in milliseconds since 1970, or -1 for the connector's first "+
			"start. Without it, every row is read.")
	millis, err := strconv.ParseInt(initial, 10, 64)
	switch at := time.UnixMilli(millis).UTC(); {
	case initial == "":
	case err != nil || at.Year() < 1 || at.Year() > 9999:
		k.Reject("timestamp.initial", "is %q: use milliseconds since 1970, or -1 for now", initial)
	case millis == -1:
		cfg.InitialNow = true
	default:
		cfg.InitialTimestamp = &at
	}
}

func readPollingTypes(k config.Keys, cfg *poll.Config) {
	name := k.String("db.timezone", "UTC", "The zone of timestamps that have no zone.")
	cfg.Zone = cmp.Or(loadZone(k, "db.timezone", convertJavaZoneName(name)), tz.UTC)
	cfg.Ambiguous = poll.AmbiguityPolicy(k.Choice("walclock.ambiguous.time", string(poll.AmbiguousLater),
		"The instant chosen for a local time that is repeated or "+
			"skipped in db.timezone. PostgreSQL and Java choose the later.",
		string(poll.AmbiguousEarlier), string(poll.AmbiguousLater), string(poll.AmbiguousFail)))

	fallback := poll.NumericNone
	if k.Bool("numeric.precision.mapping", false, "The older form of numeric.mapping=precision_only.") {
		fallback = poll.NumericPrecisionOnly
	}
	cfg.Numeric = cmp.Or(poll.NumericMapping(k.Choice("numeric.mapping", "",
		"Which of PostgreSQL's numeric columns are written as integers or doubles. The default is none.",
		string(poll.NumericNone), string(poll.NumericPrecisionOnly), string(poll.NumericBestFit),
		string(poll.NumericEagerDouble))), fallback)

	granularity := k.Choice("timestamp.granularity", "connect_logical", "How timestamps are written.",
		"connect_logical",
		"micros_long", "micros_string", "micros_iso_datetime_string", "nanos_long", "nanos_string",
		"nanos_iso_datetime_string")
	if unit, form, _ := strings.Cut(granularity, "_"); unit != "connect" {
		cfg.Granularity = poll.Granularity{Form: poll.TimestampForm(form), Nanos: unit == "nanos"}
	}
	k.Choice("date.calendar.system", "PROLEPTIC_GREGORIAN", "Dates before 1582 are Gregorian, as in the databases.",
		"PROLEPTIC_GREGORIAN")
}
