package connectors

import (
	"math"
	"regexp"
	"strings"
	"time"

	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/internal/config"
)

// ParsePostgresSource reads the keys of Debezium's PostgreSQL connector.
func ParsePostgresSource(k config.Keys) settings.Config {
	var c settings.Config
	readSourceConnection(k, &c)
	readSlot(k, &c)
	readPublication(k, &c)
	readSelection(k, &c)
	c.Snapshot = readSnapshot(k)
	c.Events = readEvents(k)
	checkUnusedSourceKeys(k)
	return c
}

var hasOnlySlotCharacters = regexp.MustCompile(`^[a-z0-9_]+$`).MatchString

func readSlot(k config.Keys, c *settings.Config) {
	plugin := k.String("plugin.name", "pgoutput",
		"The decoding plugin. Only pgoutput is supported.")
	if !strings.EqualFold(plugin, "pgoutput") {
		k.Reject("plugin.name", "is %q, and walclock reads only pgoutput: set that, with a new slot.name", plugin)
	}
	c.Slot = strings.ToLower(k.String("slot.name", "debezium",
		"The replication slot, which is created if it is missing."))
	if !hasOnlySlotCharacters(c.Slot) || len(c.Slot) > 63 {
		k.Reject("slot.name", "is %q: use up to 63 letters, digits and underscores", c.Slot)
	}
	c.DropSlotOnStop = k.Bool("slot.drop.on.stop", false,
		"Drop the slot at a clean shutdown. The next start snapshots "+
			"the tables again.")
	failover := k.Bool("slot.failover", false,
		"Synchronize the slot to standbys (PostgreSQL 17 and later). "+
			"It is on by default when database.hostname lists several hosts.")
	if k.Has("slot.failover") {
		c.Failover = &failover
	}
	flush := k.Bool("flush.lsn.source", true, "False is the older form of lsn.flush.mode=manual.")
	mode := k.Choice("lsn.flush.mode", "connector",
		"What advances the slot: walclock, or under manual an external process.",
		"connector", "connector_and_driver", "manual")
	c.DisableSlotConfirm = mode == "manual" || !flush && !k.Has("lsn.flush.mode")
	k.Choice("offset.mismatch.strategy", "no_validation",
		"Under either value the checkpoint is trusted, and a slot that "+
			"is ahead of it is a fatal error. The strategies that skip changes are rejected.",
		"no_validation", "trust_offset")
}

var identityEntry = regexp.MustCompile(`(?i)^(.+):\s*(?:(DEFAULT|FULL)|INDEX\s+(\S+))$`)

func readPublication(k config.Keys, c *settings.Config) {
	c.Publication = k.String("publication.name", "dbz_publication",
		"The publication that the changes are read through.")
	if c.Publication == "" || len(c.Publication) > 63 {
		k.Reject("publication.name", "must have 1 to 63 bytes")
	}
	c.PublicationMode = settings.PublicationMode(k.Choice("publication.autocreate.mode", "",
		"How a missing publication is created. Under filtered, and by "+
			"default, it holds the captured tables and is kept up to date.",
		"filtered", "all_tables", "no_tables", "disabled"))
	c.CapturePartitions = !k.Bool("publish.via.partition.root", true,
		"Capture a partitioned table as one table. An existing publication keeps its own setting.")
	c.DeleteDroppedPartitions = k.Choice("walclock.dropped.partitions", "retain",
		"What targets do with the rows of a dropped or detached partition: keep them, "+
			"or archive them by a snapshot of the table.",
		"retain", "delete") == "delete"
	const key = "replica.identity.autoset.values"
	for _, entry := range config.SplitPatterns(k.ListText(key, ',',
		"Replica identities to set, as table:FULL, table:DEFAULT or table:INDEX name, separated by commas."), ',') {
		parts := identityEntry.FindStringSubmatch(entry)
		if parts == nil {
			k.Reject(key, "holds %q: write table:FULL, table:DEFAULT or table:INDEX name. NOTHING would make the "+
				"table's updates fail", entry)
			continue
		}
		identity := settings.ReplicaIdentity{
			Table: compileNamePattern(k, key, parts[1]), Setting: strings.ToUpper(parts[2]), Index: parts[3],
		}
		if identity.Index != "" {
			identity.Setting = "INDEX"
		}
		c.ReplicaIdentities = append(c.ReplicaIdentities, identity)
	}
}

func readSelection(k config.Keys, c *settings.Config) {
	c.Schemas = readNameFilter(k, "schema", "schemas")
	c.Tables = readNameFilter(k, "table", "tables (schema.table)")
	c.Columns = readNameFilter(k, "column", "columns (schema.table.column)")
	c.MessagePrefixes = readNameFilter(k, "message.prefix", "prefixes of logical messages")
	for _, op := range k.List("skipped.operations", "none", "Operations to exclude: any of c, u, d and t, or none.") {
		op = strings.ToLower(op)
		if len(op) == 1 && strings.Contains("cudt", op) {
			c.SkippedOperations += op
		} else if op != "none" {
			k.Reject("skipped.operations", "holds %q: use any of c, u, d and t, or none", op)
		}
	}
	c.SkipUnchanged = k.Bool("skip.messages.without.change", false,
		"Skip updates that change no captured column. It needs REPLICA IDENTITY FULL.")

	const key = "message.key.columns"
	for _, entry := range config.SplitPatterns(k.ListText(key, ';',
		"Keys to use in place of the primary key, as table:column,column;table:column."), ';') {
		colon := strings.LastIndexByte(entry, ':')
		if colon <= 0 || colon == len(entry)-1 {
			k.Reject(key, "holds %q: write schema.table:column,column", entry)
			continue
		}
		c.KeyColumns = append(c.KeyColumns, settings.KeyColumns{
			Table: compileNamePattern(k, key, entry[:colon]), Columns: compilePatterns(k, key, entry[colon+1:]),
		})
	}

	c.SignalTable = k.String("signal.data.collection", "",
		"The signal table (schema.table), whose new rows request snapshots.")
	const channelsKey = "signal.enabled.channels"
	for _, channel := range k.List(channelsKey, "source",
		"Where signals come from. Only source, the signal table, is supported.") {
		if !strings.EqualFold(channel, "source") {
			k.Reject(channelsKey, "holds %q: only source is supported. Use the signal table, or `walclock snapshot`",
				channel)
		}
	}
}

func readSnapshot(k config.Keys) settings.SnapshotConfig {
	mode := k.Choice("snapshot.mode", "initial", "When tables are snapshotted. never is an older name of no_data.",
		"initial", "always", "initial_only", "no_data", "never", "when_needed")
	c := settings.SnapshotConfig{
		Mode: settings.SnapshotMode(strings.Replace(mode, "never", "no_data", 1)),
		Tables: settings.Filter{
			Include: readNamePatterns(k, "snapshot.include.collection.list",
				"The tables that snapshot.mode applies to, if not all."),
		},
		WorkerCount: k.Int("snapshot.max.threads", 2, 1, 64,
			"The number of connections that read a snapshot in parallel."),
		MaxRowsPerSecond: k.Int("walclock.copy.rows.per.second", 0, 0, math.MaxInt32,
			"The maximum number of snapshot rows read per second, or 0 for "+
				"no limit."),
		LockTimeout: k.Millis("snapshot.lock.timeout.ms", 10*time.Second,
			"The timeout of a snapshot's wait for a table's share lock, "+
				"after which it retries."),
		FailOnResnapshot: k.Choice("walclock.recopy", "auto",
			"What happens when a table's values change without row events: "+
				"it is re-snapshotted, or the connector fails until `walclock snapshot` requests that.",
			"auto", "stop") == "stop",
		SelectOverrides: map[string]string{},
	}
	const key = "snapshot.select.statement.overrides"
	for _, table := range k.List(key, "",
		"Tables that are snapshotted with a custom query, which this "+
			"key followed by .schema.table holds.") {
		query := k.String(key+"."+table, "", "The table's snapshot query.")
		query = strings.TrimRight(query, "; \t\r\n")
		if query == "" {
			k.Reject(key+"."+table, "is missing, though %s lists that table", key)
		}
		c.SelectOverrides[strings.ToLower(strings.ReplaceAll(table, `"`, ""))] = query
	}
	return c
}

// checkUnusedSourceKeys accepts the keys that tune Debezium's internals, and rejects those that walclock does not
// support.
func checkUnusedSourceKeys(k config.Keys) {
	k.Ignore("max.batch.size", "max.queue.size", "max.queue.size.in.bytes", "poll.interval.ms", "queue.provider.type",
		"query.fetch.size", "snapshot.fetch.size", "topic.cache.size", "snapshot.max.threads.multiplier",
		"legacy.snapshot.max.threads",
		"status.update.interval.ms", "slot.max.retries", "slot.retry.delay.ms", "retriable.restart.connector.wait.ms",
		"lsn.flush.timeout.ms", "lsn.flush.timeout.action", "database.query.timeout.ms", "database.tcpKeepAlive",
		"connection.validation.timeout.ms", "executor.shutdown.timeout.ms", "signal.poll.interval.ms",
		"snapshot.delay.ms",
		"streaming.delay.ms", "schema.refresh.mode", "heartbeat.topics.prefix", "custom.metric.tags",
		"statistics.metrics.enabled",
		"errors.log.*", "errors.max.retries", "errors.retry.*", "include.schema.changes", "schema.history.internal*",
		"database.history*",
		"database.server.id", "snapshot.isolation.mode", "snapshot.locking.mode", "snapshot.tables.order.by.row.count",
		"incremental.snapshot.*", "read.only", "table.ignore.builtin")

	k.Choice("event.processing.failure.handling.mode", "fail",
		"A change that cannot be read is a fatal error. The modes that "+
			"skip it are rejected.", "fail")
	k.Choice("event.converting.failure.handling.mode", "fail",
		"A value that cannot be converted is a fatal error. The modes "+
			"that drop it are rejected.", "fail")
	k.Choice("errors.tolerance", "none", "A source never skips a record, so all is rejected.", "none")
	k.Choice("snapshot.query.mode", "select_all", "How the snapshot query is built.", "select_all")
	k.Int("xmin.fetch.interval.ms", 0, 0, 0, "Only 0 is supported: source.xmin is always null.")
	k.Int("guardrail.collections.max", 0, 0, 0, "Only 0, no limit on the number of tables, is supported.")
	k.Ignore("guardrail.collections.limit.action")

	const naming = "topic.naming.strategy"
	class := k.String(naming, "SchemaTopicNamingStrategy",
		"Topics are named prefix.schema.table.")
	if !config.IsClass(class,
		"io.debezium.schema.SchemaTopicNamingStrategy") {
		k.Reject(naming, "is %q: only SchemaTopicNamingStrategy is supported. Rename topics with RegexRouter", class)
	}
	for _, key := range []string{
		"converters", "post.processors*", "sourceinfo.struct.maker", "transaction.metadata.factory",
		"database.sslfactory", "snapshot.*.custom.name",
	} {
		k.RejectUnsupported(key, "walclock loads no Java classes")
	}
	k.RejectUnsupported("snapshot.mode.configuration.based.*", "choose a snapshot.mode")
	k.RejectUnsupported("slot.stream.params", "walclock sets the plugin's options itself")
	k.RejectUnsupported("signal.kafka.*", "use the signal table, or `walclock snapshot`")
	k.RejectUnsupported("signal.consumer.*", "use the signal table, or `walclock snapshot`")
	k.RejectUnsupported("notification.*", "snapshot progress is in the log")
	k.RejectUnsupported("driver.*", "use the database.* keys")
	k.RejectUnsupported("openlineage.*", "remove it")
	k.RejectUnsupported("internal.*", "remove it")
}
