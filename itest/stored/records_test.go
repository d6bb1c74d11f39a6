package stored

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/converter"
	"github.com/walclock/walclock/envelope/pgtext"
	"github.com/walclock/walclock/envelope/wire"
	"github.com/walclock/walclock/itest/servers"
)

// topicsSample is a table's topic and its commit log.
type topicsSample struct {
	Records []storedRecord
	Log     []json.RawMessage
}

type storedRecord struct {
	Topic, Key, Value string
	Offset            int64
	Headers           [][2]string
}

func (p *pipeline) saveTopicsSample() {
	p.exec("UPDATE %s SET price = 'NaN'; DELETE FROM %[1]s; TRUNCATE %[1]s")
	p.args = append(p.args, "--set", "walclock.unrepresentable=null")
	p.run(0)
	var sample topicsSample
	for _, r := range p.kafka.Read(p.T, p.kafka.Topics(p.T, p.table)...) {
		stored := storedRecord{Topic: r.Topic, Key: string(r.Key), Value: string(r.Value), Offset: r.Offset}
		for _, h := range r.Headers {
			stored.Headers = append(stored.Headers, [2]string{h.Key, string(h.Value)})
		}
		sample.Records = append(sample.Records, stored)
	}
	for _, r := range p.kafka.Read(p.T, wire.CommitLogTopic(p.kafka.Prefix)) {
		sample.Log = append(sample.Log, r.Value)
	}
	saveSample(p.T, "topics.json", sample)
}

func nullIfEmpty(text string) []byte {
	if text == "" {
		return nil
	}
	return []byte(text)
}

func (s storedRecord) describe(t *testing.T, decoder *wire.Decoder) string {
	in := &kgo.Record{Topic: s.Topic, Key: nullIfEmpty(s.Key), Value: nullIfEmpty(s.Value)}
	r := &envelope.Record{}
	for _, h := range s.Headers {
		in.Headers = append(in.Headers, kgo.RecordHeader{Key: h[0], Value: []byte(h[1])})
	}
	servers.Must(t, decoder.Decode(t.Context(), in, r, new(envelope.Arena)))
	text := string(rune(r.Op))
	if r.Value.HasData() {
		row := r.Schema.Value.Fields[envelope.EnvelopeAfter].Schema
		for i, value := range r.Value.Items()[envelope.EnvelopeAfter].Items() {
			text += " " + string(pgtext.NewFormatter(row.Fields[i].Schema)(nil, value))
			if row.Fields[i].Schema.Kind == envelope.Timestamp {
				text += fmt.Sprint(" at ", value.Offset()/3600)
			}
		}
	}
	return text
}

func TestRecordsAndCommitLog_DecodeFromEachRelease(t *testing.T) {
	const repeatedHour = " 2026-11-01 01:30:00 at -7"
	expected := []string{
		"B", "r 1 0 1.50" + repeatedHour, "E", "u 1 1 1.50" + repeatedHour, "u 1 1 NaN" + repeatedHour, "d", "d", "t",
		"T",
	}
	slices.Sort(expected)
	for path, sample := range loadSamples[topicsSample](t, "topics.json") {
		decoder := wire.NewDecoder(converter.Formats{})
		var actual []string
		for _, text := range sample.Log {
			entry, err := wire.ParseLogEntry(text)
			servers.Must(t, err)
			var compact bytes.Buffer
			servers.Must(t, json.Compact(&compact, text))
			if again, _ := entry.Marshal(); !bytes.Equal(again, compact.Bytes()) {
				t.Errorf("%s: %s is read as %s", path, &compact, again)
			}
			if _, err := wire.ParseLogEntry(bytes.Replace(compact.Bytes(), []byte(":1"), []byte(":99"),
				1)); !strings.Contains(fmt.Sprint(err), "commit log entry has format version 99") {
				t.Errorf("a newer entry returned %v", err)
			}
			for _, stored := range sample.Records {
				if slices.ContainsFunc(entry.Ranges, func(r wire.LogRange) bool {
					return int64(r.FirstOffset) <= stored.Offset && stored.Offset <= int64(r.LastOffset)
				}) {
					actual = append(actual, stored.describe(t, decoder))
				}
			}
			for _, event := range entry.ControlEvents {
				var r envelope.Record
				servers.Must(t, decoder.DecodeControlEvent(event, &r))
				actual = append(actual, string(rune(r.Op)))
			}
		}
		slices.Sort(actual)
		if !slices.Equal(actual, expected) {
			t.Errorf("%s holds\n%q, expected\n%q", path, actual, expected)
		}
	}
}
