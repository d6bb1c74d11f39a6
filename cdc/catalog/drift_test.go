package catalog

import (
	"slices"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/walclock/walclock/cdc/sourcedb"
)

const tableOID = 20000

func newTestSchema() *TableSchema {
	return &TableSchema{
		OID: tableOID, LastAttnum: 3, Key: []string{"id"}, ToastOID: 20001,
		Columns: []Column{
			{Attnum: 1, Name: "id", Type: pgtype.Int4OID, Xmin: 700},
			{Attnum: 3, Name: "note", Type: pgtype.VarcharOID, Xmin: 700},
		},
		Filenodes:        map[uint32]uint32{tableOID: tableOID},
		AttachXIDs:       map[uint32]sourcedb.XID{20010: 700},
		MembershipIDs:    []string{"600"},
		TypeFingerprints: []uint32{11, 12},
	}
}

func addColumn(schema *TableSchema, name string) *Column {
	schema.LastAttnum++
	schema.Columns = append(schema.Columns, Column{Attnum: schema.LastAttnum, Name: name, Type: pgtype.Int4OID})
	return &schema.Columns[len(schema.Columns)-1]
}

func rewriteTable(schema *TableSchema) {
	schema.Filenodes[tableOID]++
	schema.ToastOID++
}

func TestDetectDrift_SchemaChanges(t *testing.T) {
	for _, test := range []struct {
		name     string
		alter    func(*TableSchema)
		expected Drift
	}{
		{"no change", func(*TableSchema) {}, Drift{}},
		{"add column", func(s *TableSchema) { addColumn(s, "n") }, Drift{}},
		{"drop column", func(s *TableSchema) { s.Columns = s.Columns[:1] }, Drift{}},
		{"rename column", func(s *TableSchema) { s.Columns[1].Name = "text" }, Drift{}},
		{"varchar to text", func(s *TableSchema) { s.Columns[1].Type = pgtype.TextOID }, Drift{}},
		{"add enum label", func(s *TableSchema) { s.TypeFingerprints = []uint32{11, 12, 13} }, Drift{}},
		{"SET NOT NULL and VACUUM FULL", func(s *TableSchema) {
			s.Columns[1].Xmin++
			s.Filenodes[tableOID]++
		}, Drift{}},
		{"drop the only enum column", func(s *TableSchema) {
			s.Columns = s.Columns[:1]
			s.TypeFingerprints = nil
		}, Drift{}},
		{"swap table", func(s *TableSchema) { s.OID++ }, Drift{Kind: TableReplaced}},
		{"set row filter", func(s *TableSchema) { s.MemberOID++ }, Drift{Kind: PublicationMemberReplaced}},
		{"change key", func(s *TableSchema) { s.Key = []string{"note"} }, Drift{Kind: KeyChanged}},
		{"attach again", func(s *TableSchema) { s.AttachXIDs[20010]++ }, Drift{Kind: PartitionReattached}},
		{"rename enum label", func(s *TableSchema) { s.TypeFingerprints[1]++ }, Drift{Kind: TypeDefinitionChanged}},
		{"constant default", func(s *TableSchema) {
			addColumn(s, "n").HasMissingValue = true
		}, Drift{ColumnAddedWithValues, "n"}},
		{"volatile default", func(s *TableSchema) {
			addColumn(s, "n")
			rewriteTable(s)
		}, Drift{ColumnAddedWithValues, "n"}},
		{"reuse a name dropped earlier", func(s *TableSchema) { addColumn(s, "old") }, Drift{ColumnNameReused, "old"}},
		{"drop and add a name", func(s *TableSchema) {
			s.Columns = s.Columns[:1]
			addColumn(s, "note")
		}, Drift{ColumnNameReused, "note"}},
		{"publish column", func(s *TableSchema) {
			s.Columns = slices.Insert(s.Columns, 1, Column{Attnum: 2, Name: "n"})
		}, Drift{ColumnPublished, "n"}},
		{"int to bigint", func(s *TableSchema) { s.Columns[0].Type = pgtype.Int8OID }, Drift{ColumnRewritten, "id"}},
		{"same type with USING", func(s *TableSchema) {
			s.Columns[1].Xmin++
			rewriteTable(s)
		}, Drift{ColumnRewritten, "note"}},
	} {
		after := newTestSchema()
		test.alter(after)
		if actual := DetectDrift(newTestSchema(), after, []string{"old"}); actual != test.expected {
			t.Errorf("%s: drift is %q, expected %q", test.name, actual, test.expected)
		}
	}
}

func TestDetectPublicationGap_CatalogChanges(t *testing.T) {
	const detachedOID = 20020
	for _, test := range []struct {
		name     string
		alter    func(*TableSchema, *Relation)
		expected DriftKind
	}{
		{"no change", func(*TableSchema, *Relation) {}, NoDrift},
		{"VACUUM FULL", func(s *TableSchema, _ *Relation) { s.Filenodes[tableOID]++ }, NoDrift},
		{"TRUNCATE", func(s *TableSchema, r *Relation) {
			rewriteTable(s)
			r.WasTruncated = true
		}, NoDrift},
		{"SET UNLOGGED and SET LOGGED", func(s *TableSchema, _ *Relation) { rewriteTable(s) }, PossiblyUnlogged},
		{"set options", func(s *TableSchema, _ *Relation) { s.MembershipIDs[0] = "800" }, PublicationInterrupted},
		{"attach former partition", func(s *TableSchema, _ *Relation) {
			s.Filenodes[detachedOID] = detachedOID
		}, PartitionReattached},
		{"attach and detach", func(s *TableSchema, _ *Relation) {
			s.Columns[0].Xmin = 800
			s.Columns[1].Xmin = 800
		}, PossiblyAttached},
	} {
		relation := &Relation{OID: tableOID}
		cat := &Catalog{ByOID: map[uint32]*Relation{tableOID: relation}, Publication: Publication{IsViaRoot: true}}
		after := newTestSchema()
		test.alter(after, relation)
		actual := cat.DetectPublicationGap(newTestSchema(), after, []uint32{detachedOID})
		if actual.Kind != test.expected {
			t.Errorf("%s: gap is %q, expected %q", test.name, actual, Drift{Kind: test.expected})
		}
	}
}
