package transforms

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/itest/servers"
)

// newRecordWithSchema returns an external producer's record that has an id and one string field.
func newRecordWithSchema(topic, field, value string) *kgo.Record {
	const format = `{"schema":{"type":"struct","fields":[{"field":"id","type":"int32"},` +
		`{"field":%[1]q,"type":"string"}]},"payload":{"id":1,%[1]q:%[2]q}}`
	return &kgo.Record{Topic: topic, Value: fmt.Appendf(nil, format, field, value)}
}

func TestSinkRules_TopicEmptyAtStart(t *testing.T) {
	t.Parallel()
	for name, rule := range map[string]struct{ class, key string }{
		"MaskField":    {"MaskField$Value", "transforms.x.fields"},
		"ReplaceField": {"ReplaceField$Value", "transforms.x.exclude"},
		"field list":   {"", "field.exclude.list"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			broker := servers.NewKafkaBroker(t)
			target := servers.NewTargetPostgresDatabase(t)
			orders := broker.Prefix + "orders"
			users := broker.Prefix + "users"
			broker.CreateTopic(t, orders, 1)
			broker.CreateTopic(t, users, 1)
			start := func(entry string) *servers.Process {
				settings := map[string]string{
					"topics": orders + "," + users, "collection.name.format": "${topic}",
					"value.converter.schemas.enable": "true", rule.key: entry,
				}
				if rule.class != "" {
					settings["transforms"] = "x"
					settings["transforms.x.type"] = rule.class
				}
				return startSink(t, broker, target, settings)
			}
			process := start("social_security")
			broker.Produce(t, newRecordWithSchema(orders, "total", "1"))
			waitUntilRowCount(t, target, orders, "1")
			broker.Produce(t, newRecordWithSchema(users, "ssn", secret))
			assertFails(t, process, string(errs.RuleUnmatched))
			assertNoSecret(t, target)

			start("ssn")
			waitUntilRowCount(t, target, users, "1")
			assertNoSecret(t, target)
		})
	}
}
