package connectors

import (
	"strings"

	"github.com/walclock/walclock/internal/config"
	"github.com/walclock/walclock/sink"
	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/mapping"
	"github.com/walclock/walclock/sink/questdb"
)

// ParseQuestDBSink reads the keys of a QuestDB sink, apart from its name.
func ParseQuestDBSink(k config.Keys) (sink.Config, driver.Database) {
	cfg := sink.Config{
		TopicDots:           mapping.DotsLiteral,
		AutoCreate:          true,
		AutoEvolve:          true,
		NullUnrepresentable: readNullUnrepresentable(k),
	}
	db := &questdb.Database{}
	readQuestDBConnection(k, db)
	readQuestDBTimestamps(k, &db.Timestamps)

	cfg.TableFormat = k.String("table", "${topic}",
		"The table's name. It may hold `${topic}`, `${source.name}`, `${source.db}`, "+
			"`${source.schema}` and `${source.table}`, or for plain records `${key}` and `${partition}`.")
	if strings.Contains(cfg.TableFormat, "${key}") || strings.Contains(cfg.TableFormat, "${partition}") {
		db.Plain.Table = cfg.TableFormat
		cfg.TableFormat = "${topic}"
		if strings.Contains(strings.NewReplacer("${key}", "", "${partition}", "", "${topic}", "").
			Replace(db.Plain.Table), "${") {
			k.Reject("table", "may hold only ${topic} besides ${key} and ${partition}")
		}
	}
	checkTableFormat(k, "table", cfg.TableFormat)
	cfg.MergeTables = readMergeTables(k)
	k.Choice("walclock.mode", "history",
		"The table always holds the history, deleted rows included, and its view `<table>_current` is the mirror. "+
			"So all modes are equivalent.", "mirror", "soft-delete", "history")

	db.Symbols = k.List("symbols", "", "The columns to create as SYMBOL.")
	db.Doubles = k.List("doubles", "",
		"The columns to create as DOUBLE although their first schemaless value is an integer.")
	db.Plain.IncludeKey = k.Bool("include.key", true, "Write the key of a plain record as well as its value.")
	db.Plain.KeyPrefix = k.String("key.prefix", "key", "The prefix of the columns from a plain record's key.")
	db.Plain.ValuePrefix = k.String("value.prefix", "", "The prefix of the columns from a plain record's value.")
	k.Ignore("skip.unsupported.types", "allowed.lag", "dlq.send.batch.on.error", "max.retries", "retry.backoff.ms")
	return cfg, db
}

func readQuestDBTimestamps(k config.Keys, times *questdb.TimestampConfig) {
	times.Fields = k.List("timestamp.field.name", "",
		"The field whose instant is the designated timestamp. Several are joined and read as text. "+
			"By default it is the commit time, or a plain record's time in Kafka.")
	times.UseKafkaTime = k.Bool("timestamp.kafka.native", false,
		"Take the record's time in Kafka as the designated timestamp, also for a change.")
	if times.UseKafkaTime && len(times.Fields) > 0 {
		k.Reject("timestamp.kafka.native", "cannot be given with timestamp.field.name: keep one of them")
	}
	times.UnitsPerSecond = map[string]int64{
		"seconds": 1, "millis": 1e3, "micros": 1e6, "nanos": 1e9,
	}[k.Choice("timestamp.units", "auto",
		"The unit of an integer in `timestamp.field.name`. With `auto` each value's size decides.", "auto", "seconds",
		"millis", "micros", "nanos")]
	times.TextFields = k.List("timestamp.string.fields", "",
		"The fields whose text is a time, to be stored as TIMESTAMP.")
	pattern := k.String("timestamp.string.format", "",
		"The format of such text, in QuestDB's pattern language. By "+
			"default any of ISO 8601's usual forms.")
	var err error
	times.Layout, err = questdb.ConvertTimePattern(pattern)
	if err != nil {
		k.Reject("timestamp.string.format", "%v", err)
	}
}
