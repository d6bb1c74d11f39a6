package router

import (
	"strings"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/transform"
)

// TopicValidator ends the chain of a source. It rejects a topic that Kafka would not create, and a key that a rule has
// masked or left in clear.
type TopicValidator struct{}

// Plan implements [transform.Step].
func (TopicValidator) Plan(run *transform.Run, in *envelope.RecordSchema) (transform.Plan, error) {
	if !envelope.IsValidTopicName(in.Topic) {
		return transform.Plan{}, errs.RouterTopicInvalid.Errorf("the transforms produce the topic name %.80q, "+
			"and Kafka allows only up to 249 letters, digits, dots, hyphens and underscores", in.Topic).
			WithRemedy("change the router's format, or fix the name with a " +
				"RegexRouter after it")
	}
	topics := transform.GetStepState(run, "", func() publishedTopics { return publishedTopics{} })
	collisionKey := strings.ReplaceAll(in.Topic, ".", "_")
	if other, ok := topics[collisionKey]; ok && other != in.Topic {
		return transform.Plan{}, errs.RouterTopicCollision.Errorf(
			"the topics %s and %s differ only in dots and underscores, "+
				"which Kafka treats as equal", other,
			in.Topic).
			WithRemedy("rename one of them with a RegexRouter")
	}
	topics[collisionKey] = in.Topic
	return transform.Plan{Schema: in}, checkPublishedKey(in.Key)
}

// publishedTopics holds each published topic under the name by which Kafka distinguishes topics.
type publishedTopics map[string]string

// checkPublishedKey returns an error if key reveals a protected value, or is not unique per row.
func checkPublishedKey(key *envelope.Schema) error {
	if !transform.IsStruct(key) {
		return nil
	}
	for _, field := range key.Fields {
		if err := field.CheckAsKey(); err != nil {
			return err
		}
	}
	return nil
}
