package connectors

import (
	"github.com/walclock/walclock/internal/config"
	"github.com/walclock/walclock/sink/mapping"
)

// readNullUnrepresentable reports whether NULL is stored for a value that the target cannot hold.
func readNullUnrepresentable(k config.Keys) bool {
	return k.Choice("walclock.unrepresentable", "stop",
		"What happens to a value that its column cannot hold, such as "+
			"NaN in MySQL. `null` stores NULL instead, and counts it.", "stop", "null") == "null"
}

func checkTableFormat(k config.Keys, key, format string) {
	if err := mapping.CheckTableFormat(format); err != nil {
		k.Reject(key, "%v", err)
	} else if format == "" {
		k.Reject(key, "is empty: give a table's name, or ${topic}")
	}
}

func readMergeTables(k config.Keys) bool {
	return k.Bool("walclock.merge.tables", false,
		"Let several source tables write to one target table although "+
			"neither a fixed name nor a router requires it.")
}
