package daemon

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/walclock/walclock/internal/config"
	"github.com/walclock/walclock/internal/config/connectors"
	"github.com/walclock/walclock/internal/progress"
	"github.com/walclock/walclock/internal/store"
)

// The prefixes of stored keys, each followed by the connector's name. A connector has several entries, so that
// requests to different workers cannot overwrite each other.
const (
	configKeyPrefix      = "config:"
	targetStateKeyPrefix = "hold:"
	restartKeyPrefix     = "restart:"
	resetTopicsKeyPrefix = "forget:"
	statusKeyPrefix      = "status:"
)

// Connector is the desired state of one connector.
type Connector struct {
	Name string
	// Section has IsRemote set unless it came from a file on the command line.
	Section config.Section
	// TargetState is empty, progress.Paused or progress.Stopped.
	TargetState progress.State
	IsSource    bool

	// directSourceName names the connector that delivers to a sink directly, or is empty.
	directSourceName string
	// restartToken and resetTopicsToken change with each such request.
	restartToken     string
	resetTopicsToken string
	// partition selects the worker of a cluster: the partition's owner runs the connector.
	partition int
}

// storedConfig is the value of a config entry.
type storedConfig struct {
	Config    map[string]string `json:"config"`
	Partition int               `json:"share"`
}

// setRemoteConfig sets keys that did not come from this host's files.
func (c *Connector) setRemoteConfig(values map[string]string) {
	c.Section = config.Section{Values: values, IsRemote: true}
	c.IsSource = connectors.IsSourceClass(values["connector.class"])
	c.directSourceName = connectors.GetDirectSourceName(c.Section)
}

func listFileConnectors(plan connectors.Plan) map[string]Connector {
	byName := map[string]Connector{}
	addSource := func(source *connectors.Source) {
		byName[source.Name] = Connector{Name: source.Name, Section: source.Section, IsSource: true}
	}
	for _, source := range plan.Sources {
		addSource(source)
	}
	for _, sink := range plan.Sinks {
		c := Connector{Name: sink.Name, Section: sink.Section}
		if sink.Source != nil {
			c.directSourceName = sink.Source.Name
			addSource(sink.Source)
		}
		byName[c.Name] = c
	}
	return byName
}

// decodeConnectors returns the connectors in entries by name. It skips a config entry that is not valid JSON.
func decodeConnectors(entries store.Entries) map[string]Connector {
	byName := map[string]Connector{}
	for key, value := range entries {
		name, isConfig := strings.CutPrefix(key, configKeyPrefix)
		if !isConfig {
			continue
		}
		var stored storedConfig
		if err := json.Unmarshal(value, &stored); err != nil {
			continue
		}
		c := Connector{
			Name:             name,
			partition:        max(stored.Partition, 0),
			restartToken:     string(entries[restartKeyPrefix+name]),
			resetTopicsToken: string(entries[resetTopicsKeyPrefix+name]),
		}
		c.setRemoteConfig(stored.Config)
		_ = json.Unmarshal(entries[targetStateKeyPrefix+name], &c.TargetState) // a running connector has no entry
		byName[name] = c
	}
	return byName
}

// encodeJSON returns nil, which deletes a stored entry, for an empty string.
func encodeJSON(value any) json.RawMessage {
	if value == "" {
		return nil
	}
	encoded, _ := json.Marshal(value) // it holds only strings and numbers
	return encoded
}

func sortByName(byName map[string]Connector) []Connector {
	return slices.SortedFunc(maps.Values(byName), func(a, b Connector) int { return strings.Compare(a.Name, b.Name) })
}

// connectorGroup holds the connectors of one task: the one that names the pipeline, and then the source that delivers
// to it directly, if there is one.
type connectorGroup []Connector

// groupConnectors returns the groups by the name of their first connector.
func groupConnectors(byName map[string]Connector) map[string]connectorGroup {
	groups := map[string]connectorGroup{}
	for name, c := range byName {
		groups[name] = connectorGroup{c}
	}
	for _, sink := range sortByName(byName) {
		sourceGroup := groups[sink.directSourceName]
		if sink.IsSource || len(sourceGroup) != 1 {
			continue
		}
		if source := sourceGroup[0]; source.IsSource && source.Section.IsRemote == sink.Section.IsRemote {
			groups[sink.Name] = connectorGroup{sink, source}
			delete(groups, sink.directSourceName)
		}
	}
	return groups
}

// getTargetState returns Stopped if a member is stopped, Paused if one is paused, and otherwise "".
func (g connectorGroup) getTargetState() (state progress.State) {
	for _, c := range g {
		if c.TargetState != "" && state != progress.Stopped {
			state = c.TargetState
		}
	}
	return state
}

func (g connectorGroup) listSections() (sections []config.Section) {
	for _, c := range g {
		sections = append(sections, c.Section)
	}
	return sections
}

func (g connectorGroup) listNames() (names []string) {
	for _, c := range g {
		names = append(names, c.Name)
	}
	return names
}

// getVersion returns a string that changes when the pipeline must be rebuilt.
func (g connectorGroup) getVersion() (version string) {
	for _, c := range g {
		version += string(encodeJSON(c.Section.Values)) + c.restartToken
	}
	return version
}
