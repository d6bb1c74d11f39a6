package envelope_test

import (
	"testing"

	"github.com/walclock/walclock/envelope"
)

func TestParseTableTopics_AnyFormatVersion(t *testing.T) {
	for value, expectedTopic := range map[string]string{
		`{"version":1,"topics":{"topic":"a"}}`:            "a",
		`{"version":1,"topics":{"topic":"a"},"goneBy":5}`: "",
		`{"version":99,"topics":{"topic":"a"}}`:           "a",
		`{"version":99,"topics":["a"]}`:                   "",
	} {
		actualTopic := envelope.ParseTableTopics([]byte(value)).Topic
		if actualTopic != expectedTopic {
			t.Errorf("%s has topic %q, expected %q", value, actualTopic, expectedTopic)
		}
	}
}
