package router

import (
	"encoding/binary"
	"hash/crc32"
	"slices"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/cache"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/transform"
)

// The stored names of the routers' checkpoint entries. A router's alias follows topicsEntryPrefix, and a table's
// name follows routedEntryPrefix.
const (
	topicsEntryPrefix = "topics."
	routedEntryPrefix = "routed."
)

// Routing holds the settings common to the steps that route one table to many topics.
type Routing struct {
	// Name is the transform's alias, under which its topics are counted.
	Name string
	// MaxTopics limits the topics that the step uses, over all tables and runs.
	MaxTopics int
	// Tombstones is true if a tombstone follows the delete of a row that moves to another topic.
	Tombstones bool
}

// routerState is the state of one router in a run, which all its plans share.
type routerState struct {
	entry       *transform.CheckpointEntry
	topicHashes map[uint32]bool
	origins     map[string]string // the inputs of each topic's name

	// The last delete, whose tombstone has no column to be routed by.
	deletedKey   envelope.Value
	deletedTopic string
	deletedArena envelope.Arena
}

// topicSchemas creates a router's output schemas for one input schema.
type topicSchemas struct {
	Routing
	run     *transform.Run
	state   *routerState
	in      *envelope.RecordSchema
	byTopic map[string]*envelope.RecordSchema
}

// newTopicSchemas returns the router's topics for one schema.
func (r Routing) newTopicSchemas(run *transform.Run, in *envelope.RecordSchema) *topicSchemas {
	state := transform.GetStepState(run, r.Name, func() *routerState {
		state := &routerState{
			entry:       run.GetCheckpointEntry(topicsEntryPrefix + r.Name),
			topicHashes: map[uint32]bool{},
			origins:     map[string]string{},
		}
		for hash := range slices.Chunk(state.entry.Topics[:len(state.entry.Topics)&^3], 4) {
			state.topicHashes[binary.BigEndian.Uint32(hash)] = true
		}
		return state
	})
	return &topicSchemas{Routing: r, run: run, state: state, in: in, byTopic: map[string]*envelope.RecordSchema{}}
}

// getSchema returns the schema of topic without counting it against MaxTopics, for control events.
func (t *topicSchemas) getSchema(topic string) *envelope.RecordSchema {
	recordSchema := t.byTopic[topic]
	if recordSchema == nil {
		recordSchema = t.in.Clone()
		recordSchema.Topic = topic
		recordSchema.IsRouted = true
		t.byTopic[topic] = recordSchema
	}
	return recordSchema
}

// useTopic counts topic, and returns its schema. origin describes the inputs of the topic's name: two origins must not
// produce the same name.
func (t *topicSchemas) useTopic(r *envelope.Record, topic, origin string) (*envelope.RecordSchema, error) {
	if previousOrigin, ok := t.state.origins[topic]; ok && previousOrigin != origin {
		return nil, errs.RouterTopicCollision.Errorf("the transform %s produces the topic %s both from %s and from %s",
			t.Name, topic, previousOrigin,
			origin).
			WithRemedy("put a separator between the parts of topic.format")
	}
	hash := crc32.ChecksumIEEE([]byte(topic))
	if !t.state.topicHashes[hash] {
		if len(t.state.topicHashes) >= t.MaxTopics {
			return nil, errs.RouterTopicLimit.Errorf("the transform %s has used %d topics, and %s needs another",
				t.Name,
				len(t.state.topicHashes), transform.DescribeRow(r)).
				WithRemedy("raise its max.topics if that many are intended, or route by a " +
					"coarser value")
		}
		t.state.topicHashes[hash] = true
		t.state.entry.Topics = binary.BigEndian.AppendUint32(t.state.entry.Topics, hash)
		t.state.entry.MarkDirty()
		if len(t.state.topicHashes)*10 > t.MaxTopics*9 {
			t.run.Log.Warn().Str("transform", t.Name).Int("topics", len(t.state.topicHashes)).
				Int("max.topics", t.MaxTopics).
				Msg("the connector will fail when this router needs more than max.topics")
		}
	}
	t.state.origins[topic] = origin
	return t.getSchema(topic), nil
}

// maxCachedRoutes bounds a cache keyed by routing values, since many values may select one topic.
const maxCachedRoutes = 1 << 14

// newValueRouter returns a function that maps a column's text to the schema of the topic that name returns for it.
func (t *topicSchemas) newValueRouter(
	name func(value string) (string, error),
) func(*envelope.Record, []byte) (*envelope.RecordSchema, error) {
	var schemasByValue cache.Map[string, *envelope.RecordSchema]
	return func(r *envelope.Record, value []byte) (*envelope.RecordSchema, error) {
		if recordSchema := schemasByValue[string(value)]; recordSchema != nil {
			return recordSchema, nil
		}
		topic, err := name(string(value))
		if err != nil {
			return nil, err
		}
		recordSchema, err := t.useTopic(r, topic, "")
		schemasByValue.Put(string(value), recordSchema, maxCachedRoutes)
		return recordSchema, err
	}
}

// guardSnapshots returns the [Plan.Admit] of a router that sends the rows of in to topics by the time of each change.
func (r Routing) guardSnapshots(
	run *transform.Run, in *envelope.RecordSchema, policy SnapshotPolicy,
) transform.AdmitFunc {
	if in.Table == nil || policy == SnapshotMove {
		return nil
	}
	name := routedEntryPrefix + in.Table.Source + "." + in.Table.String()
	guard := &snapshotGuard{log: run.Log, router: r.Name, policy: policy, entry: run.GetCheckpointEntry(name)}
	return guard.admitRecord
}
