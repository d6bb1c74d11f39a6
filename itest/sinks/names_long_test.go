//go:build long

package sinks

import (
	"slices"
	"testing"
)

func TestGeneratedSQL_EveryReservedTableName(t *testing.T) {
	tablesPerFixture := map[string]int{"postgres": 500, "mysql": 200, "questdb": 50}
	for _, server := range nameTargets {
		t.Run(server.product, func(t *testing.T) {
			t.Parallel()
			for names := range slices.Chunk(server.listNames(t, server.openDatabase(t)),
				tablesPerFixture[server.product]) {
				t.Run(names[0], func(t *testing.T) { checkTableNames(t, server, names) })
			}
		})
	}
}

func TestGeneratedSQL_EveryReservedColumnNameIsWidened(t *testing.T) { checkColumnNames(t, true) }
