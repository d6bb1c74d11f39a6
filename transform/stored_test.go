package transform_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/transform/transformtest"
)

// Releases read each other's checkpoints, so these names and values must not change.
func TestCheckpoint_StoredEntries(t *testing.T) {
	users := transformtest.NewTable("public.users", "id:int4* ssn:text at:timestamptz note:text")
	steps := []string{
		maskSSN + onlyUsers,
		"TimezoneConverter; converted.timezone=+02:00; include.list=source:users:at",
		"ReplaceField$Value; include=id,ssn,at",
		"TimestampRouter",
	}
	checkpoint := envelope.Checkpoint{}
	if _, err := runFromCheckpoint(t, checkpoint, steps, users.NewInsert("1|a|NULL|b")); err != nil {
		t.Fatal(err)
	}
	expected := envelope.Checkpoint{
		"rules.source.matched": `{"version":1,"ids":["transforms.a.fields=ssn .*users",` +
			`"transforms.b.include.list=source:users:at","transforms.b.include.list=source:users:at column",` +
			`"transforms.c.include=at","transforms.c.include=id","transforms.c.include=ssn"]}`,
		"rules.source.table.shop::16384": `{"version":1,"names":["shop::public.users"],` +
			`"columns":{"include":{"1":["id"],"2":["ssn"],"3":["at"]},"mask":{"2":["ssn"]},` +
			`"timezone":{"3":["at"]}},"omitted":{"transforms.c.include":{"4":"note"}},` +
			`"scopes":{"transforms.a.predicate":[{"topic":"shop.public.users","schema":"public",` +
			`"table":"users"}],"transforms.b.include.list":[{"topic":"shop.public.users","schema":"public",` +
			`"table":"users"}]},"rows":{"transforms.a.fields":{"protected":{"ssn":"ssn"},"known":["id",` +
			`"ssn","at","note"]}},"numbers":{"include":[1,2,3,4],"mask":[1,2,3,4],"timezone":[1,2,3,4]}}`,
		"transform.routed.shop.public.users": `{"version":1,"completeLSN":100}`,
		"transform.topics.d":                 `{"version":1,"topics":"J0ThvQ=="}`,
	}
	if diff := cmp.Diff(expected, checkpoint); diff != "" {
		t.Errorf("-expected +actual:\n%s", diff)
	}
}
