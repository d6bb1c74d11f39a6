package stored

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/walclock/walclock/itest/servers"
)

func parseJSON(t testing.TB, text string) (value any) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	servers.Must(t, decoder.Decode(&value))
	return value
}

// runSpecificMembers names the members that identify one run's servers, slots and topics.
var runSpecificMembers = []string{"system", "slot", "id", "log", "prefix", "files", "zones", "grounds", "outcome"}

// mergeRunValues returns the sample's members and no others, with this run's identities and numbers: LSNs, OIDs,
// offsets and times.
func mergeRunValues(sample, live any, name string) any {
	if slices.Contains(runSpecificMembers, name) {
		return live
	}
	switch sample := sample.(type) {
	case map[string]any:
		members, _ := live.(map[string]any)
		for name, member := range sample {
			sample[name] = mergeRunValues(member, members[name], name)
		}
	case []any:
		items, _ := live.([]any)
		for i := range min(len(sample), len(items)) {
			sample[i] = mergeRunValues(sample[i], items[i], name)
		}
	case json.Number:
		if name != "version" {
			return live
		}
	}
	return sample
}

func TestCheckpoints_ResumeFromEachRelease(t *testing.T) {
	for file, throughKafka := range map[string]bool{"direct.json": false, "kafka.json": true} {
		t.Run(file, func(t *testing.T) {
			t.Parallel()
			p := newPipeline(t, throughKafka)
			if *recordDirectory != "" {
				p.saveCheckpointSample(file)
				if throughKafka {
					p.saveTopicsSample()
				} else {
					saveSample(t, "tables.json", p.describeColumns())
				}
				return
			}
			p.assertTablesMatchEachRelease()
			steps := [][]string{{"0"}, {"1"}}
			for path, sample := range loadSamples[map[string]json.RawMessage](t, file) {
				p.restoreCheckpointSample(path, sample)
				steps = append(steps, []string{fmt.Sprint(len(steps))})
				p.exec("UPDATE %s SET step = step + 1")
				p.run(0)
				for product, db := range p.targets {
					// A re-snapshot would add a version.
					if actual := db.QueryRows(t,
						"SELECT step FROM "+p.table+" ORDER BY step"); !slices.EqualFunc(actual, steps, slices.Equal) {
						t.Errorf("after %s, %s has the versions %v, expected %v", path, product, actual, steps)
					}
				}
			}
			p.assertNewerVersionsRejected()
		})
	}
}

func (p *pipeline) saveCheckpointSample(file string) {
	sample := map[string]json.RawMessage{}
	for name, e := range p.readEntries() {
		sample[name] = json.RawMessage(p.insertPlaceholders(e.text))
	}
	saveSample(p.T, file, sample)
}

func (p *pipeline) restoreCheckpointSample(path string, sample map[string]json.RawMessage) {
	live := p.readEntries()
	for name, stored := range sample {
		e, ok := live[name]
		if !ok {
			p.Fatalf("%s: nothing is stored as %q any more", path, name)
		}
		text, err := json.Marshal(mergeRunValues(parseJSON(p, string(stored)), parseJSON(p, e.text), ""))
		servers.Must(p.T, err)
		e.write(p.expandPlaceholders(strings.NewReplacer(`\u003c`, "<", `\u003e`, ">").Replace(string(text))))
	}
}

// assertNewerVersionsRejected tries Kafka's entries and one target's, since the targets share the code that reads them.
func (p *pipeline) assertNewerVersionsRejected() {
	p.exec("UPDATE %s SET step = step + 1")
	for name, e := range p.readEntries() {
		if !strings.HasPrefix(name, "kafka") && !strings.HasPrefix(name, "postgres") {
			continue
		}
		e.write(strings.Replace(e.text, `"version":1`, `"version":99`, 1))
		if output := p.run(1); !strings.Contains(output, "has format version 99") {
			p.Errorf("%s: %s", name, output)
		}
		e.write(e.text)
	}
}

// assertTablesMatchEachRelease fails once tables change. They then need a migration, and this test the earlier tables.
func (p *pipeline) assertTablesMatchEachRelease() {
	live := p.describeColumns()
	for path, sample := range loadSamples[map[string]string](p.T, "tables.json") {
		if diff := cmp.Diff(sample, live); diff != "" {
			p.Errorf("the tables are not those of %s:\n%s", path, diff)
		}
	}
}
