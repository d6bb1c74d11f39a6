package connectors

import (
	"maps"

	"github.com/walclock/walclock/internal/config"
)

// findListSeparators returns the item separator of each list key that a worker or connector with these values reads.
// It uses no config provider and opens no file, so values may come from a REST request.
func findListSeparators(values map[string]string) map[string]byte {
	k := config.NewRemoteKeys(maps.Clone(values), values, &config.HostAccess{})
	if k.Has("connector.class") {
		readConnector(k)
		return k.GetUsage().ListSeparators
	}
	readWorker(k)
	// A second reader declares the providers' own list keys, whose values are never resolved.
	hostKeys := config.NewRemoteKeys(values, values, nil)
	config.LoadHostAccess(hostKeys)
	maps.Copy(k.GetUsage().ListSeparators, hostKeys.GetUsage().ListSeparators)
	return k.GetUsage().ListSeparators
}

// appendAssignments applies --set flags to values. A list key accumulates items, and any other key keeps its last
// value.
func appendAssignments(values map[string]string, assignments []config.Assignment) {
	repeated := map[string][]string{}
	for _, a := range assignments {
		previous, exists := values[a.Key]
		if exists && repeated[a.Key] == nil {
			repeated[a.Key] = []string{previous}
		}
		if exists {
			repeated[a.Key] = append(repeated[a.Key], a.Value)
		}
		values[a.Key] = a.Value
	}
	// Joining one list, such as transforms, can make further keys readable.
	for remaining := -1; len(repeated) > 0 && len(repeated) != remaining; {
		remaining = len(repeated)
		for key, separator := range findListSeparators(values) {
			if lists, isRepeated := repeated[key]; isRepeated {
				values[key] = config.JoinLists(lists, separator)
				delete(repeated, key)
			}
		}
	}
}

// ReadFile reads the sections of a config file, as [ReadSections] does, with the list keys of walclock's connectors.
func ReadFile(path string) ([]config.Section, error) {
	return config.ReadSections(path, findListSeparators)
}
