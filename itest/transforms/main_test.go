// Package transforms tests the transforms against PostgreSQL's AT TIME ZONE and against the upstream transforms in
// Kafka Connect.
package transforms

import (
	"context"
	"strings"
	"testing"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/itest/servers"
	"github.com/walclock/walclock/transform"
)

func TestMain(m *testing.M) { servers.Main(m) }

// step is a transform's class, followed by its keys as key=value.
type step []string

// addStep appends a transform to a connector's settings.
func addStep(settings map[string]string, alias string, s step) {
	settings["transforms"] = strings.TrimPrefix(settings["transforms"]+","+alias, ",")
	settings["transforms."+alias+".type"] = s[0]
	for _, setting := range s[1:] {
		key, value, _ := strings.Cut(setting, "=")
		settings["transforms."+alias+"."+key] = value
	}
}

// applyChain passes records through chain in this process, and calls visit with each output record.
func applyChain(t *testing.T, chain transform.Chain, records []*envelope.Record, visit transform.EmitFunc) {
	source := func(_ context.Context, _ envelope.Checkpoint, deliver envelope.DeliverFunc) error {
		return deliver(&envelope.Batch{ForEach: func(yield transform.EmitFunc) error {
			for _, r := range records {
				servers.Must(t, yield(r))
			}
			return nil
		}})
	}
	servers.Must(t, chain.Apply(source)(t.Context(), nil, func(b *envelope.Batch) error { return b.ForEach(visit) }))
}
