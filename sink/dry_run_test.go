package sink

import (
	"testing"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/sink/driver"
)

// unconnectedDatabase has traits only.
type unconnectedDatabase struct{ driver.Database }

func (unconnectedDatabase) Traits() driver.Traits { return driver.Traits{HasSchemas: true} }

// The descriptions are hashed into stored config fingerprints.
func TestDescribeTarget_HashedForm(t *testing.T) {
	text := &envelope.Schema{Kind: envelope.Text, Type: envelope.TypeString}
	fields := []envelope.Field{{Name: "id", Schema: text}, {Name: "title", Schema: text}}
	recordSchema := &envelope.RecordSchema{
		Topic: "orders",
		Table: &envelope.Table{OID: 1},
		Key:   &envelope.Schema{Kind: envelope.Struct, Fields: fields[:1]},
		Value: &envelope.Schema{Kind: envelope.Struct, Fields: fields},
	}
	for format, expected := range map[string]string{"dw.${topic}": `dw.orders "id" true "title" false`, "": "refused"} {
		cfg := Config{TableFormat: format, Mode: driver.ModeHistory}
		if actual := DescribeTarget(t.Context(), cfg, unconnectedDatabase{}, recordSchema); actual != expected {
			t.Errorf("format %q: expected %q, actual %q", format, expected, actual)
		}
	}
}
