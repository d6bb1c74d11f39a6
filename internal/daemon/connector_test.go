package daemon

import (
	"testing"

	"github.com/walclock/walclock/internal/progress"
	"github.com/walclock/walclock/internal/store"
)

func TestDecodeConnectors_StoredKeys(t *testing.T) {
	c := decodeConnectors(store.Entries{
		"config:a":  []byte(`{"config":{"name":"a"},"share":3}`),
		"hold:a":    []byte(`"paused"`),
		"restart:a": []byte(`"r"`),
		"forget:a":  []byte(`"f"`),
	})["a"]
	if c.Section.Values["name"] != "a" || c.partition != 3 || c.TargetState != progress.Paused ||
		c.restartToken != `"r"` || c.resetTopicsToken != `"f"` {
		t.Errorf("got %+v", c)
	}
}

func TestStatus_StoredFormat(t *testing.T) {
	status := Status{State: progress.Stopped, Worker: "w", Cause: "c", Topics: []string{"t"}}
	const expected = `status:{"state":"stopped","worker":"w","cause":"c","topics":["t"]}`
	if actual := statusKeyPrefix + string(encodeJSON(status)); actual != expected {
		t.Errorf("got %s, expected %s", actual, expected)
	}
}

func TestGroupConnectors_DirectSourceJoinsItsSink(t *testing.T) {
	groups := groupConnectors(map[string]Connector{
		"source": {Name: "source", IsSource: true, TargetState: progress.Paused},
		"sink":   {Name: "sink", directSourceName: "source", TargetState: progress.Stopped},
		"other":  {Name: "other"},
	})
	if len(groups) != 2 || len(groups["sink"]) != 2 || groups["sink"].getTargetState() != progress.Stopped {
		t.Errorf("got %+v, expected a stopped group of the sink and its source, and one other group", groups)
	}
}
