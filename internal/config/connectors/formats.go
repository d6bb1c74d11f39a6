package connectors

import (
	"encoding/hex"
	"strings"

	"github.com/walclock/walclock/envelope/connect"
	"github.com/walclock/walclock/envelope/converter"
	"github.com/walclock/walclock/internal/config"
)

// converterClasses are in the order of [converter.Kind].
var converterClasses = []string{
	"org.apache.kafka.connect.json.JsonConverter",
	"org.apache.kafka.connect.storage.StringConverter",
	"org.apache.kafka.connect.converters.ByteArrayConverter",
	"io.confluent.connect.avro.AvroConverter",
}

// ParseFormats reads key.converter, value.converter and header.converter, with their settings.
func ParseFormats(k config.Keys) converter.Formats {
	const simple = "org.apache.kafka.connect.storage.SimpleHeaderConverter"
	class := k.String("header.converter", simple,
		"How headers are written and read. Only SimpleHeaderConverter is supported.")
	if !config.IsClass(class, simple) {
		k.Reject("header.converter",
			"is %q: headers are written as SimpleHeaderConverter writes them, so remove the key", class)
	}
	return converter.Formats{Key: readFormat(k, "key"), Value: readFormat(k, "value"), Placeholder: readPlaceholder(k)}
}

// readPlaceholder reads unavailable.value.placeholder.
func readPlaceholder(k config.Keys) string {
	const key = "unavailable.value.placeholder"
	text := k.String(key, connect.DefaultPlaceholder,
		"The placeholder for a TOAST value that an update left "+
			"unchanged. After `hex:` it is given as bytes. A sink detects it in external producers' records.")
	if digits, isHex := strings.CutPrefix(text, "hex:"); isHex {
		decoded, err := hex.DecodeString(digits)
		if err != nil {
			k.Reject(key, "is %q: write pairs of hexadecimal digits after hex:", text)
		}
		return string(decoded)
	}
	return text
}

func readFormat(k config.Keys, recordPart string) converter.Format {
	key := recordPart + ".converter"
	class := k.String(key, converterClasses[0],
		"The format of each record's "+recordPart+
			": JsonConverter, StringConverter, ByteArrayConverter or AvroConverter.")
	recordConverter := config.FindClassIndex(class, converterClasses)
	if recordConverter < 0 {
		k.Reject(key, "is %q: use JsonConverter, StringConverter, ByteArrayConverter or AvroConverter", class)
		k.Ignore(key + ".*")
		return converter.Format{}
	}
	// A worker's settings for one converter often remain when a connector names another.
	k = k.WithPrefix(key + ".")
	k.Ignore("schemas.cache.size")
	f := converter.Format{
		Kind: converter.Kind(recordConverter),
		SchemasEnabled: k.Bool("schemas.enable", true,
			"JsonConverter: whether each "+recordPart+" is an object of `schema` and `payload`."),
		NumericDecimals: k.Choice("decimal.format", "BASE64",
			"JsonConverter: how a decimal is written. Either form is read.",
			"BASE64", "NUMERIC") == "NUMERIC",
		ReplaceNullWithDefault: k.Bool("replace.null.with.default", false,
			"JsonConverter: whether a NULL in a column that has a default is written and read as that default."),
	}
	k.Choice(k.ResolveAlias("encoding", "converter.encoding"), "UTF-8", "StringConverter: the character set.", "UTF-8",
		"UTF8")
	if f.Kind != converter.Avro {
		k.Ignore("schema.registry.*", "basic.auth.*", "bearer.auth.*")
		return f
	}
	f.Registry = readRegistry(k, recordPart)
	f.ReplaceNullWithDefault = !k.Bool("ignore.default.for.nullables", !f.ReplaceNullWithDefault,
		"AvroConverter: whether a NULL in a column that has a default stays NULL.")
	return f
}
