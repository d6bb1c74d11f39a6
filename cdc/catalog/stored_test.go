package catalog

import (
	"hash/fnv"
	"slices"
	"testing"
)

func TestPublication_StoredStringsAreStable(t *testing.T) {
	parent := &Relation{OID: 1, NamespaceOID: 5, NamespaceXID: 650}
	partition := &Relation{OID: 2, Parent: parent, AttachXID: 700}
	p := Publication{
		OptionsXID: 600, Members: map[uint32]Member{2: {OID: 31}}, SchemaMembers: map[uint32]uint32{5: 32},
	}
	actual := p.listMembershipIDs(partition)
	p.IsForAllTables = true
	actual = append(actual, p.listMembershipIDs(partition)[0], PublicationComment)
	expected := []string{"600 table 31", "600/700 schema 32 650", "600", "Maintained by walclock"}
	if !slices.Equal(actual, expected) {
		t.Errorf("strings are %q, expected %q", actual, expected)
	}
}

func TestTypes_FingerprintsAreStable(t *testing.T) {
	types := Types{
		10: {Attnums: "1,2", ComponentOIDs: []uint32{11}},
		11: {Labels: []string{"new"}, LabelOIDs: []uint32{12}},
	}
	var expected []uint32
	for _, text := range []string{"10 1,2", "12 new"} {
		digest := fnv.New32a()
		digest.Write([]byte(text))
		expected = append(expected, digest.Sum32())
	}
	slices.Sort(expected)
	if actual := types.addFingerprints(nil, 10); !slices.Equal(actual, expected) {
		t.Errorf("fingerprints are %v, expected %v", actual, expected)
	}
}
