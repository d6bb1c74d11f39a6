package connectors

import (
	"strings"
	"time"

	"github.com/walclock/walclock/internal/config"
	"github.com/walclock/walclock/internal/tz"
	"github.com/walclock/walclock/sink"
	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/mapping"
	"github.com/walclock/walclock/transform"
)

// ParseJDBCSink reads the keys of a PostgreSQL or MySQL sink, apart from its name. Either class accepts the keys of
// both, and they differ only in the meaning of a dot in a topic. The database is nil if the URL has been rejected.
func ParseJDBCSink(k config.Keys, class string) (sink.Config, driver.Database) {
	return readJDBCSink(k, class, SinkConnector.NewTracker())
}

// readJDBCSink registers the sink's field lists with tracker.
func readJDBCSink(k config.Keys, class string, tracker *transform.Tracker) (sink.Config, driver.Database) {
	cfg := sink.Config{}
	db := readJDBCDatabase(k)
	readJDBCNames(k, &cfg, class)
	readJDBCWriteMode(k, &cfg)
	readJDBCFields(k, &cfg, tracker)
	readJDBCTimestamps(k, &cfg)

	evolution := k.Choice("schema.evolution", "none",
		"With `basic`, tables are created, and their columns follow the source's.", "none", "basic") == "basic"
	cfg.AutoCreate = k.Bool("auto.create", false, "Create missing tables.") || evolution
	cfg.AutoEvolve = k.Bool("auto.evolve", false, "Add, rename and widen columns as the source's change.") || evolution
	cfg.NullUnrepresentable = readNullUnrepresentable(k)

	k.Ignore("batch.size", "max.retries", "retry.backoff.ms", "flush.max.retries", "flush.retry.delay.ms",
		"connection.pool.*", "connection.provider", "connection.restart.on.errors", "hibernate.c3p0.*",
		"hibernate.dialect",
		"hibernate.show_sql", "dialect.postgres.*", "dialect.sqlserver.*", "use.reduction.buffer",
		"keyed.message.batch.mode",
		"trim.sensitive.log", "mssql.use.merge.holdlock", "table.types", "quote.sql.identifiers", "quote.identifiers",
		"date.timezone", "date.calendar.system")
	k.RejectUnsupported("cloud.events.*", "send Debezium's envelopes or flat records")
	return cfg, db
}

func readJDBCNames(k config.Keys, cfg *sink.Config, class string) {
	key := k.ResolveAlias("collection.name.format", "table.name.format")
	cfg.TableFormat = strings.TrimSpace(k.Verbatim(key, "${topic}",
		"The table's name, also as `table.name.format`. It may hold `${topic}`, "+
			"`${source.name}`, `${source.db}`, `${source.schema}` and `${source.table}`. A dot outside double quotes "+
			"ends the schema's name."))
	if strings.HasPrefix(cfg.TableFormat, "'") || !strings.Contains(cfg.TableFormat, "${topic}") {
		cfg.TableFormat = config.Unquote(cfg.TableFormat)
	}
	checkTableFormat(k, key, cfg.TableFormat)
	if class == confluentJDBCSinkClass {
		cfg.TopicDots = mapping.DotsQualify
	}
	cfg.MergeTables = readMergeTables(k)

	for _, key := range []string{
		k.ResolveAlias("collection.naming.strategy", "table.naming.strategy"), "column.naming.strategy",
	} {
		strategy := k.String(key, "", "Only Debezium's default strategy is accepted.")
		if strategy != "" && !strings.HasPrefix(config.ShortClassName(strategy), "Default") {
			k.Reject(key, "is %q: walclock runs no Java, so use collection.name.format and the RegexRouter and "+
				"ReplaceField transforms", strategy)
		}
	}
}

func readJDBCWriteMode(k config.Keys, cfg *sink.Config) {
	cfg.Mode = map[string]driver.Mode{
		"soft-delete": driver.ModeSoftDelete, "history": driver.ModeHistory,
	}[k.Choice("walclock.mode", "mirror",
		"The history that is kept: none, deleted rows with their "+
			"`_deleted_at`, or every version with its `_valid_from` and `_valid_to`.",
		"mirror", "soft-delete", "history")]
	cfg.WriteMode = map[string]mapping.WriteMode{
		"insert": mapping.WriteInsert, "upsert": mapping.WriteUpsert, "update": mapping.WriteUpdate,
	}[k.Choice("insert.mode", "",
		"How rows are written. By default changes to rows are upserted and other records inserted.", "insert", "upsert",
		"update")]
	modeKey := k.ResolveAlias("primary.key.mode", "pk.mode")
	fieldsKey := k.ResolveAlias("primary.key.fields", "pk.fields")
	cfg.KeyMode = map[string]mapping.KeyMode{
		"none":          mapping.KeyNone,
		"kafka":         mapping.KeyKafka,
		"record_key":    mapping.KeyRecordKey,
		"record_value":  mapping.KeyRecordValue,
		"record_header": mapping.KeyRecordHeader,
	}[k.Choice(modeKey, "", "Where a row's key comes from, also as `pk.mode`. By default it is the record's key, "+
		"or none if records are inserted.",
		"none", "kafka", "record_key", "record_value", "record_header")]
	cfg.KeyFields = k.List(fieldsKey, "", "The key's fields, also as `pk.fields`; by default all of them. For a key "+
		"that is a single value, its column's name.")

	// An append-only table has no row to delete, unless it is given a key.
	isLog := cfg.KeyMode == mapping.KeyNone || cfg.KeyMode == mapping.KeyKafka ||
		cfg.WriteMode == mapping.WriteInsert && cfg.KeyMode == mapping.KeyAuto
	const unlessLog = " By default true, unless the rows are inserted without a key of the source's."
	deletes := k.Bool("delete.enabled", !isLog, "Apply deletes and tombstones."+unlessLog)
	cfg.IgnoreDeletes = !deletes
	cfg.IgnoreTruncates = !k.Bool("truncate.enabled", deletes, "Apply truncates. By default as `delete.enabled`.")

	switch {
	case isLog && deletes:
		k.Reject("delete.enabled", "needs a key to delete by: set %s=record_key", k.FullName(modeKey))
	case cfg.KeyMode == mapping.KeyNone &&
		(cfg.WriteMode == mapping.WriteUpsert || cfg.WriteMode == mapping.WriteUpdate):
		k.Reject("insert.mode", "needs a key to find rows by: set %s=record_key", k.FullName(modeKey))
	case cfg.Mode != driver.ModeMirror &&
		(!deletes || cfg.WriteMode == mapping.WriteInsert || cfg.WriteMode == mapping.WriteUpdate):
		k.Reject("walclock.mode", "needs insert.mode=upsert, a key and delete.enabled=true")
	case cfg.KeyMode == mapping.KeyKafka && len(cfg.KeyFields) != 0 && len(cfg.KeyFields) != 3:
		k.Reject(fieldsKey, "must give three names, for the topic, the partition and the offset, or none")
	case cfg.KeyMode == mapping.KeyRecordHeader && len(cfg.KeyFields) == 0:
		k.Reject(fieldsKey, "must name the headers that make the key")
	}
}

// getImplicitDeleteKeys returns the unset keys that default to true in cfg. Both upstream sinks default them to false.
func getImplicitDeleteKeys(k config.Keys, cfg sink.Config) (keys []string) {
	if !cfg.IgnoreDeletes && !k.Has("delete.enabled") {
		keys = append(keys, "delete.enabled")
	}
	if !cfg.IgnoreTruncates && !k.Has("truncate.enabled") {
		keys = append(keys, "truncate.enabled")
	}
	return keys
}

func readJDBCFields(k config.Keys, cfg *sink.Config, tracker *transform.Tracker) {
	includeKey := k.ResolveAlias("field.include.list", "fields.whitelist")
	include := k.List(includeKey, "",
		"The fields to write besides the key, as `field` or `topic:field`; also as `fields.whitelist`. By default all.")
	exclude := k.List("field.exclude.list", "", "The fields to exclude, as `field` or `topic:field`.")
	if len(include) > 0 && len(exclude) > 0 {
		k.Reject("field.exclude.list", "cannot be given with a list of fields to include")
	}
	if len(include) > 0 || len(exclude) > 0 {
		cfg.Fields = tracker.NewFieldLists(includeKey, include, "field.exclude.list", exclude)
	}
	cfg.ValueColumn = k.String("string.output.value.column.name", "record_value",
		"The column of a record whose value is one string.")
	cfg.ReplaceNull = k.Bool("replace.null.with.default", false, "Write a field's default in place of NULL.")
}

func readJDBCTimestamps(k config.Keys, cfg *sink.Config) {
	cfg.EpochFields = k.List("timestamp.fields.list", "", "Fields whose integers are times since 1970.")
	unit := timeUnits[k.Choice("timestamp.precision.mode", "microseconds", "The unit of `timestamp.fields.list`.",
		timeUnitNames...)]
	cfg.EpochsPerSecond = int64(time.Second / unit)
	zone := func(key, doc string) *tz.Zone { return loadZone(k, key, k.String(key, "UTC", doc)) }
	storageZone := zone("db.timezone",
		"The zone in whose local time Kafka Connect's own Timestamp "+
			"type and `timestamp.fields.list` are stored.")
	if storageZone != nil && (!storageZone.IsFixed() || storageZone.Offset(0) != 0) {
		cfg.Zone = storageZone
	}
	zone(k.ResolveAlias("use.time.zone", "database.time_zone"),
		"Changes no value, as upstream. To store local times, use the TimezoneConverter transform.")
}
