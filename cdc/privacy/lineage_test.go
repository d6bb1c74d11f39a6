package privacy

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/walclock/walclock/cdc/catalog"
	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/cdc/sourcedb"
	"github.com/walclock/walclock/envelope"
)

// The model draws names from a small set, so that swaps and reuse are frequent.
func TestLineage_RelationMessageNeverExposesProtectedColumn(t *testing.T) {
	const protectedAttnum, tableOID = 3, 20000
	name := catalog.TableName{Schema: "public", Name: "users"}
	config := &settings.Config{Columns: settings.Filter{Exclude: settings.Patterns{{
		Text: "public.users.ssn", Match: func(name string) bool { return name == "public.users.ssn" },
	}}}}
	type message struct {
		commitLSN envelope.LSN
		columns   []catalog.Column
	}
	rapid.Check(t, func(t *rapid.T) {
		columns := []catalog.Column{
			{Attnum: 1, Name: "a"}, {Attnum: 2, Name: "b"}, {Attnum: 3, Name: "ssn"}, {Attnum: 4, Name: "c"},
		}
		lastAttnum := int16(len(columns))
		lsn := envelope.LSN(1)
		l := NewLineage(config)
		checkpoint := envelope.Checkpoint{}
		var backlog []message
		drawUnusedName := func(t *rapid.T) string {
			unused := slices.DeleteFunc([]string{"a", "b", "c", "d", "e", "f", "ssn"}, func(name string) bool {
				return catalog.IndexByName(columns, name) >= 0
			})
			return rapid.SampledFrom(unused).Draw(t, "name")
		}
		drawIndex := func(t *rapid.T) int { return rapid.IntRange(0, len(columns)-1).Draw(t, "index") }
		readCatalog := func(*rapid.T) {
			r := &catalog.Relation{OID: tableOID, Name: name, LastAttnum: lastAttnum}
			for _, c := range columns {
				r.Columns = append(r.Columns, catalog.Attribute{Column: c})
			}
			cat := &catalog.Catalog{LSN: lsn, Relations: []*catalog.Relation{r}}
			cat.ByOID = map[uint32]*catalog.Relation{tableOID: r}
			l.Observe(cat, 0)
			l.DrainInto(checkpoint)
		}
		readCatalog(t)
		t.Repeat(map[string]func(*rapid.T){
			"": func(*rapid.T) { lsn++ },
			"rename": func(t *rapid.T) {
				index := drawIndex(t)
				columns[index].Name = drawUnusedName(t)
				columns[index].Xmin = sourcedb.XID(lsn)
			},
			"add or drop": func(t *rapid.T) {
				if len(columns) > 4 || len(columns) > 1 && rapid.Bool().Draw(t, "drop") {
					index := drawIndex(t)
					columns = slices.Delete(columns, index, index+1)
					return
				}
				lastAttnum++
				columns = append(columns, catalog.Column{
					Attnum: lastAttnum, Name: drawUnusedName(t), Xmin: sourcedb.XID(lsn),
				})
			},
			"commit":       func(*rapid.T) { backlog = append(backlog, message{lsn, slices.Clone(columns)}) },
			"read catalog": readCatalog,
			"restart": func(t *rapid.T) {
				var err error
				l, err = ParseLineage(config, checkpoint)
				if err != nil {
					t.Fatal(err)
				}
			},
			"decode": func(t *rapid.T) {
				readCatalog(t)
				for _, m := range backlog {
					sent := &catalog.TableSchema{OID: tableOID}
					for _, c := range m.columns {
						sent.Columns = append(sent.Columns, catalog.Column{Name: c.Name})
					}
					rules, isOverprotected := l.ResolveMessageRules(name, sent, m.commitLSN)
					for i, c := range m.columns {
						if c.Attnum == protectedAttnum && !rules[i].RemovesColumn() {
							t.Fatalf("column %d of %v is in clear", i, m.columns)
						}
						history := l.relations[tableOID].Columns[c.Attnum-1]
						isClear := history.DroppedLSN == 0 && !history.isProtected() && c.Name != "ssn"
						if isClear && rules[i].RemovesColumn() && !isOverprotected {
							t.Fatalf("column %d of %v is omitted, and no snapshot restores it", i, m.columns)
						}
					}
				}
				backlog = nil
			},
		})
	})
}
