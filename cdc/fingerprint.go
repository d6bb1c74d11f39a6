package cdc

import (
	"crypto/sha256"
	"fmt"

	"github.com/walclock/walclock/cdc/event"
	"github.com/walclock/walclock/cdc/state"
	"github.com/walclock/walclock/envelope"
)

// fingerprintVersion prefixes a config fingerprint. It must be raised with any change to the digest's input, since
// fingerprints of different versions are not compared.
const fingerprintVersion = "1:"

// fingerprinter computes a table's config fingerprint: a digest of what the config makes of synthetic rows. The
// fingerprint is stored with the table's schema, and start-up recomputes it from that same schema, so that only a
// change of the config can change it.
type fingerprinter struct {
	hooks    Hooks
	compiler event.Compiler
}

// computeFingerprint returns "" if the config rejects the table, which is reported when its records are built.
func (f fingerprinter) computeFingerprint(t *state.Table) string {
	if f.hooks.DescribeOutput == nil {
		return ""
	}
	schema, probeRows, err := f.compiler.NewProbeSource(t.Name, &t.Schema)
	if err != nil {
		return ""
	}
	description := f.hooks.DescribeOutput(schema, probeRows)
	return fmt.Sprintf("%s%.8x", fingerprintVersion, sha256.Sum256([]byte(description)))
}

// getTopics returns the topics to which t is published. They are zero without a broker, or if the config rejects t.
func (f fingerprinter) getTopics(t *state.Table) envelope.TableTopics {
	if f.hooks.GetTopics == nil || f.compiler.Config.IsSignalTable(t.Name) {
		return envelope.TableTopics{}
	}
	plan, err := f.compiler.Compile(t.Name, &t.Schema)
	if err != nil {
		return envelope.TableTopics{}
	}
	return f.hooks.GetTopics(plan.RecordSchema)
}

// updateTable sets t's fingerprint and topics for its current schema, before they are stored together.
// It skips a dropped table, since the catalog may not hold its columns' types.
func (f fingerprinter) updateTable(t *state.Table) {
	if !t.HasCurrentFingerprint() && !t.IsDropped() {
		t.SetFingerprint(f.computeFingerprint(t), f.getTopics(t))
	}
}
