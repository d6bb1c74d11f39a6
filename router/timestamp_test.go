package router

import (
	"regexp"
	"strings"
	"testing"

	"github.com/walclock/walclock/internal/tz"
)

func TestFormatZoneForTopic_IsUnique(t *testing.T) {
	legal := regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]*$`)
	zonesByTopicPart := map[string]string{}
	for _, name := range append(tz.ListZoneNames(), "+05:30", "-05:30", "+05:30:15", "+00:00", "-00:00") {
		zone, err := tz.LoadZone(name)
		if err != nil {
			t.Fatal(name, err)
		}
		// Tables are named for topics, and some databases ignore their case.
		text := strings.ToLower(formatZoneForTopic(zone))
		if other, colliding := zonesByTopicPart[text]; colliding || !legal.MatchString(text) {
			t.Errorf("%s is zonesByTopicPart %s, like %q", name, text, other)
		}
		zonesByTopicPart[text] = name
	}
}
