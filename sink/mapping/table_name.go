package mapping

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/sink/driver"
)

// formatToken matches a placeholder, or else one character.
var formatToken = regexp.MustCompile(`(?s)\$\{[^}]*\}?|.`)

// TopicPlaceholder is replaced by the record's topic in a table name format.
const TopicPlaceholder = "${topic}"

var sourcePlaceholders = map[string]func(*envelope.Table) string{
	"${source.name}":   func(table *envelope.Table) string { return table.Source },
	"${source.db}":     func(table *envelope.Table) string { return table.Database },
	"${source.schema}": func(table *envelope.Table) string { return table.Schema },
	"${source.table}":  func(table *envelope.Table) string { return table.Name },
}

// CheckTableFormat returns an error if format contains an unknown placeholder.
func CheckTableFormat(format string) error {
	for _, token := range formatToken.FindAllString(format, -1) {
		if strings.HasPrefix(token, "${") && token != TopicPlaceholder && sourcePlaceholders[token] == nil {
			return fmt.Errorf("contains the unknown placeholder %s: "+
				"use ${topic}, ${source.name}, ${source.db}, ${source.schema} or ${source.table}", token)
		}
	}
	return nil
}

// formatTableName expands cfg.TableFormat. A source placeholder's value is never split at dots. Of more than two parts
// the last two are used, so that the topic server.public.orders can name the table public.orders.
func formatTableName(cfg *Config, schema *envelope.RecordSchema) (driver.TableName, error) {
	var name driver.TableName
	isQuoted := false
	appendText := func(text string, splitsAtDots bool) {
		for splitsAtDots && cfg.Traits.HasSchemas && !isQuoted && strings.Contains(text, ".") {
			var head string
			head, text, _ = strings.Cut(text, ".")
			name = driver.TableName{Schema: name.Name + head}
		}
		name.Name += text
	}
	for _, token := range formatToken.FindAllString(cfg.TableFormat, -1) {
		switch getSourcePart := sourcePlaceholders[token]; {
		case token == `"` || token == "`":
			isQuoted = !isQuoted
		case token == TopicPlaceholder && cfg.TopicDots == DotsToUnderscores:
			appendText(strings.ReplaceAll(schema.Topic, ".", "_"), false)
		case token == TopicPlaceholder:
			appendText(schema.Topic, cfg.TopicDots == DotsQualify)
		case getSourcePart == nil:
			appendText(token, true)
		case schema.Table == nil:
			return name, errs.SinkTableNameInvalid.
				Errorf("the table name format contains %s, but the record does not name its source table", token).
				WithRemedy("use ${topic} in the table name format")
		default:
			appendText(getSourcePart(schema.Table), false)
		}
	}
	if name.Name == "" {
		return name, errs.SinkTableNameInvalid.
			Errorf("the table name format %q expands to an empty name", cfg.TableFormat).
			WithRemedy("change the format")
	}
	name.Schema = driver.TruncateName(name.Schema, cfg.Traits.MaxNameBytes)
	name.Name = driver.TruncateName(name.Name, cfg.Traits.MaxNameBytes)
	return name, nil
}

// formatRawName returns the [RowSchema.RawName] for a topic.
func formatRawName(format, topic string) string {
	if strings.Contains(format, "${source.") {
		return ""
	}
	return strings.ReplaceAll(format, TopicPlaceholder, topic)
}
