package sinks

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/walclock/walclock/envelope"
)

// model applies events one at a time to a map, as the source would.
type model struct {
	*rand.Rand
	table  *scriptTable
	rows   map[string][]string
	serial int
}

func (m *model) generateValue() string {
	m.serial++
	if m.IntN(8) == 0 {
		return null
	}
	return fmt.Sprint("v", m.serial)
}

// generateUpdate returns the updated row, and the row image that the source sends.
func (m *model) generateUpdate(id string, old []string) (row, sent []string) {
	row = []string{id, old[1], old[2]}
	sent = []string{id, toast, toast}
	for i := 1; i <= 2; i++ {
		if m.IntN(2) == 0 {
			row[i] = m.generateValue()
			sent[i] = row[i]
		}
	}
	return row, sent
}

func (m *model) generateStep() events {
	t := m.table.withTopic(fmt.Sprint("day", m.IntN(3)), true)
	id := fmt.Sprint(m.IntN(12))
	other := fmt.Sprint(m.IntN(12))
	choice := m.IntN(40)
	old := m.rows[id]
	switch {
	case choice == 0:
		clear(m.rows)
		return t.truncate()
	case old == nil:
		m.rows[id] = []string{id, m.generateValue(), m.generateValue()}
		return t.insert(m.rows[id]...)
	case choice < 8:
		delete(m.rows, id)
		return t.delete(id)
	case choice < 24 && m.rows[other] == nil:
		row, sent := m.generateUpdate(other, old)
		delete(m.rows, id)
		m.rows[other] = row
		return t.changeKey(id, sent...)
	case choice < 30 && m.rows[other] != nil && other != id:
		// Two rows swap their unique values through NULL.
		ownBatch := old[1]
		otherBatch := m.rows[other][1]
		m.rows[other] = []string{other, ownBatch, m.rows[other][2]}
		m.rows[id] = []string{id, otherBatch, old[2]}
		return slices.Concat(t.update(id, null, toast), t.update(other, ownBatch, toast),
			t.update(id, otherBatch, toast))
	}
	row, sent := m.generateUpdate(id, old)
	m.rows[id] = row
	return t.update(sent...)
}

// TestApply_MatchesSequentialModel varies the sizes of write batches and source batches, splits and restarts.
func TestApply_MatchesSequentialModel(t *testing.T) {
	for seed, mode := range []string{"mirror", "unique", "soft-delete", "history"} {
		t.Run(mode, func(t *testing.T) {
			forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
				m := &model{Rand: rand.New(rand.NewPCG(uint64(seed), 1)), table: users, rows: map[string][]string{}}
				s.keys["walclock.mode"] = mode
				if mode == "unique" {
					s.keys["walclock.mode"] = "mirror"
					s.execSQL(usersTable)
				}
				var states [][]string
				for range 100 {
					for range 1 + m.IntN(5) {
						s.addEvents(m.generateStep())
						if m.IntN(10) == 0 {
							s.splitTransaction()
						}
					}
					states = append(states, formatRows(slices.Collect(maps.Values(m.rows))))
					switch m.IntN(8) {
					case 0:
						s.maxBatchBytes = 1 << (8 + m.IntN(12))
						s.isPipelined = m.IntN(2) == 0
						s.applyBatch()
						s.assertRows(getStateAt(mode, len(states)), states[len(states)-1]...)
					case 1:
						s.addBatch()
					default:
						s.commitTransaction()
					}
				}
				s.applyBatch()
				for commit, expected := range states {
					if mode == "history" || commit == len(states)-1 {
						s.assertRows(getStateAt(mode, commit), expected...)
					}
				}
			})
		})
	}
}

func getStateAt(mode string, commit int) string {
	at := scriptStart.Add(time.Duration(commit) * time.Second).Format(time.DateTime)
	return "SELECT id, email, bio FROM users" + map[string]string{
		"soft-delete": " WHERE _deleted_at IS NULL",
		"history":     " WHERE _valid_from <= '" + at + "' AND '" + at + "' < _valid_to",
	}[mode]
}

func TestApply_KeylessMatchesSequentialModel(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		random := rand.New(rand.NewPCG(5, 1))
		log := newScriptTable("log", "a int4", "b text")
		var rows [][]string
		for range 400 {
			row := []string{[]string{"1", "2", null}[random.IntN(3)], []string{"x", "", null}[random.IntN(3)]}
			switch i := random.IntN(len(rows) + 1); {
			case i == len(rows) || random.IntN(5) < 2:
				s.commitTransaction(log.insert(row...))
				rows = append(rows, row)
			case random.IntN(2) == 0:
				s.commitTransaction(log.buildChange(envelope.OpUpdate, rows[i], row))
				rows[i] = row
			default:
				s.commitTransaction(log.delete(rows[i]...))
				rows = slices.Delete(rows, i, i+1)
			}
			if random.IntN(25) == 0 {
				s.applyBatch()
				s.assertRows("SELECT * FROM log", formatRows(rows)...)
			}
		}
	})
}
