package connectors

import (
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha3"
	"crypto/sha512"
	"hash"
	"regexp"
	"strconv"
	"strings"

	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/connect"
	"github.com/walclock/walclock/internal/config"
)

func readEvents(k config.Keys) settings.EventConfig {
	namePart := func(key, fallback, doc string) string {
		value := k.String(key, fallback, doc)
		if !envelope.HasOnlyTopicCharacters(value) {
			k.Reject(key, "is %q: a topic's name has only letters, digits, dots, hyphens and underscores", value)
		}
		return value
	}
	prefixKey := k.ResolveAlias("topic.prefix", "database.server.name")
	c := settings.EventConfig{
		Prefix:           namePart(prefixKey, "", "The first part of every topic's name."),
		Delimiter:        namePart("topic.delimiter", ".", "The separator between the parts of a topic's name."),
		Modes:            readTypeModes(k),
		Masks:            readMasks(k),
		AdjustSchemaName: readSchemaNameAdjustment(k),
		AdjustFieldName:  readFieldNameAdjustment(k),
		TypedColumns: readNamePatterns(k, "column.propagate.source.type",
			"Columns (schema.table.column) whose schemas name their source type."),
		TypedTypes: readNamePatterns(k, "datatype.propagate.source.type",
			"Types (schema.table.type) whose columns' schemas name their source type."),
		Comments: k.Bool("include.schema.comments", false,
			"Put columns' comments in the schemas that name their source type."),
		Tombstones:     k.Bool("tombstones.on.delete", true, "Follow each delete with a tombstone."),
		ContextHeaders: k.Bool("extended.headers.enabled", true, "Add Debezium's __debezium.context.* headers."),
		HeartbeatInterval: k.Millis("heartbeat.interval.ms", 0,
			"How often a heartbeat record is sent, or 0 for never. The slot advances without one."),
		HeartbeatQuery: k.String("heartbeat.action.query", "", "SQL to run on the source at each heartbeat."),
	}
	if c.Prefix == "" {
		k.Reject(prefixKey, "is missing. It is the first part of every topic's name.")
	}
	transactions := namePart("topic.transaction", "transaction",
		"The last part of the name of the transaction metadata's topic.")
	if k.Bool("provide.transaction.metadata", false,
		"Send BEGIN and END records, and number each transaction's events.") {
		c.TransactionTopic = c.Prefix + c.Delimiter + transactions
	}
	heartbeats := namePart("topic.heartbeat.prefix", "__debezium-heartbeat",
		"The heartbeats' topic is this, followed by topic.prefix.")
	c.HeartbeatTopic = namePart("topic.heartbeat.name", "", "The whole name of the heartbeats' topic.")
	if c.HeartbeatTopic == "" {
		c.HeartbeatTopic = heartbeats + c.Delimiter + c.Prefix
	}
	return c
}

func readTypeModes(k config.Keys) connect.Modes {
	moneyDigits := k.Int("money.fraction.digits", 2, 0, 18, "The scale of money columns.")
	return connect.Modes{
		Time: connect.TimeMode(k.Choice("time.precision.mode", "adaptive",
			"How dates, times and timestamps are written.",
			"adaptive", "adaptive_time_microseconds", "microseconds", "nanoseconds", "connect", "isostring",
			"structured")),
		Decimal: connect.DecimalMode(k.Choice("decimal.handling.mode", "precise", "How numeric and money are written.",
			"precise", "double", "string")),
		Binary: envelope.BinaryMode(k.Choice("binary.handling.mode", "bytes", "How bytea is written.",
			"bytes", "base64", "base64-url-safe", "hex")),
		Interval: connect.IntervalMode(k.Choice("interval.handling.mode", "numeric", "How intervals are written.",
			"numeric", "string")),
		HStore: connect.HStoreMode(k.Choice("hstore.handling.mode", "json", "How hstore is written.", "json",
			"map")),
		MoneyDigits: &moneyDigits,
		UnknownAsBytes: k.Bool("include.unknown.datatypes", false,
			"Write the text of types that Debezium does not map as bytes, not as a string."),
		Placeholder: readPlaceholder(k),
	}
}

var (
	lengthMaskKey = regexp.MustCompile(`^column\.(mask\.with|truncate\.to)\.(\d{1,7})\.chars$`)
	hashMaskKey   = regexp.MustCompile(`^column\.mask\.hash\.(?:v2\.)?(.+?)\.with\.salt\.(.+)$`)

	maskHashes = map[string]func() hash.Hash{
		"MD5": md5.New, "SHA1": sha1.New, "SHA224": sha256.New224, "SHA256": sha256.New, "SHA384": sha512.New384,
		"SHA512": sha512.New, "SHA512/224": sha512.New512_224, "SHA512/256": sha512.New512_256,
		"SHA3256": func() hash.Hash { return sha3.New256() }, "SHA3512": func() hash.Hash { return sha3.New512() },
	}
)

// readMasks returns the masks that hide a value before those that truncate it, since a column uses the first match.
func readMasks(k config.Keys) (masks []settings.Mask) {
	for _, key := range append(k.ListMatching("column.mask.*"), k.ListMatching("column.truncate.*")...) {
		var mask settings.Mask
		if parts := lengthMaskKey.FindStringSubmatch(key); parts != nil {
			mask.Truncate = parts[1] == "truncate.to"
			mask.Length, _ = strconv.Atoi(parts[2])
		} else if parts := hashMaskKey.FindStringSubmatch(key); parts != nil {
			mask.Hash = maskHashes[strings.ReplaceAll(strings.ToUpper(parts[1]), "-", "")]
			mask.Salt = k.GetEntry(key).ResolveSalt(parts[2])
			if mask.Hash == nil {
				k.Ignore(key) // the message must not repeat the salt
				k.Reject("column.mask.hash",
					"names the algorithm %q: use MD5, SHA-1, SHA-224, SHA-256, SHA-384, SHA-512, "+
						"SHA3-256 or SHA3-512", parts[1])
			}
		} else {
			continue
		}
		mask.Columns = compilePatterns(k, "column.mask",
			k.ListText(key, ',', "The columns (schema.table.column) to mask."))
		masks = append(masks, mask)
	}
	k.Verbatim("column.mask.with.N.chars", "", "Text columns (schema.table.column) whose values become N asterisks.")
	k.Verbatim("column.truncate.to.N.chars", "",
		"Text and bytea columns (schema.table.column) whose values are truncated to length N.")
	k.Verbatim("column.mask.hash.v2.ALGORITHM.with.salt.SALT", "", "Text columns (schema.table.column) whose values "+
		"become a salted digest. SALT may be a reference such as `${env:SALT}`.")
	for _, key := range []string{"column.mask.with.N.chars", "column.truncate.to.N.chars"} {
		if k.Has(key) {
			k.Reject(key, "needs a number in place of N")
		}
	}
	return masks
}
