package transform_test

import (
	"strings"
	"testing"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/config/connectors"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/transform"
	"github.com/walclock/walclock/transform/transformtest"
)

const (
	maskSSN   = "MaskField$Value; fields=ssn"
	onlyUsers = "; predicate=p; /predicates=p; /predicates.p.type=TopicNameMatches; /predicates.p.pattern=.*users"
)

// runFromCheckpoint starts a new process's chain at checkpoint, and updates checkpoint if the run succeeds.
func runFromCheckpoint(
	t *testing.T, checkpoint envelope.Checkpoint, steps []string, records ...*envelope.Record,
) ([]envelope.Record, error) {
	t.Helper()
	tracker := connectors.SourceConnector.NewTracker()
	chain, err := transformtest.ParseTrackedChain(tracker, steps...)
	if err != nil {
		t.Fatal(err)
	}
	var out []envelope.Record
	var arena envelope.Arena
	err = tracker.Persist(chain.Apply(transformtest.NewSource(records...)))(t.Context(), checkpoint,
		func(batch *envelope.Batch) error {
			err := batch.ForEach(func(r *envelope.Record) error {
				out = append(out, envelope.Record{Schema: r.Schema, Value: arena.Clone(r.Value)})
				return nil
			})
			if err == nil {
				for name, value := range batch.Checkpoint {
					checkpoint[name] = value
				}
			}
			return err
		})
	return out, err
}

// newTableWithoutOID returns a table as polling or another producer describes it.
func newTableWithoutOID(name, columns string) *transformtest.Table {
	result := transformtest.NewTable(name, columns)
	result.Table.OID = 0
	for index := range result.Row.Fields {
		result.Row.Fields[index].Attnum = 0
	}
	return result
}

func newDetachedTable(name, columns string) *transformtest.Table {
	result := transformtest.NewTable(name, columns)
	result.Table.DetachedFrom = result.Table.OID
	result.Table.OID = result.Table.OID + 1
	return result
}

func newReplacementTable(name, columns string) *transformtest.Table {
	result := transformtest.NewTable(name, columns)
	result.Table.OID++
	return result
}

func TestTracker_FollowsRenames(t *testing.T) {
	const original, renamed = "id:int4* ssn:text note:text", "id:int4* tax_id:text note:text"
	for name, test := range map[string]struct {
		steps    []string
		tables   []*transformtest.Table
		expected string
	}{
		"column": {
			[]string{maskSSN}, []*transformtest.Table{transformtest.NewTable("public.users", renamed)}, "1||b",
		},
		"swapped": {
			[]string{maskSSN},
			[]*transformtest.Table{transformtest.NewTable("public.users", "id:int4* note:text ssn:text")}, "1||",
		},
		"table": {
			[]string{maskSSN + onlyUsers}, []*transformtest.Table{transformtest.NewTable("public.people", renamed)},
			"1||b",
		},
		"exclusion": {
			[]string{transformtest.UnwrapStep, "ReplaceField$Value; exclude=ssn"},
			[]*transformtest.Table{transformtest.NewTable("public.users", renamed)}, "1|b",
		},
		"include list": {
			[]string{"ReplaceField$Value; include=id,ssn"},
			[]*transformtest.Table{transformtest.NewTable("public.users", renamed)}, "1|a",
		},
		"renamed field": {
			[]string{"ReplaceField$Value; renames=ssn:secret", "MaskField$Value; fields=secret"},
			[]*transformtest.Table{transformtest.NewTable("public.users", renamed)}, "1||b",
		},
		"detached": {
			[]string{maskSSN + onlyUsers}, []*transformtest.Table{newDetachedTable("public.part", renamed)}, "1||b",
		},
		"replaced": {
			[]string{maskSSN},
			[]*transformtest.Table{
				transformtest.NewTable("public.users", renamed),
				newReplacementTable("public.users", "id:int4* note:text tax_id:text"),
			},
			"1|a|",
		},
		"unrelated table": {
			[]string{maskSSN + onlyUsers}, []*transformtest.Table{newReplacementTable("public.staff", original)},
			"1|a|b",
		},
	} {
		t.Run(name, func(t *testing.T) {
			checkpoint := envelope.Checkpoint{}
			var out []envelope.Record
			for _, next := range append([]*transformtest.Table{transformtest.NewTable("public.users", original)},
				test.tables...) {
				var err error
				out, err = runFromCheckpoint(t, checkpoint, test.steps, next.NewInsert("1|a|b"))
				if err != nil {
					t.Fatal(err)
				}
			}
			transformtest.AssertRecords(t, out, transformtest.FormatRecord, test.expected)
		})
	}
}

func TestTracker_CannotFollow(t *testing.T) {
	const original, renamed = "id:int4* ssn:text note:text", "id:int4* tax_id:text note:text"
	const filter = "Filter" + onlyUsers
	for name, test := range map[string]struct {
		before, after *transformtest.Table
		steps         []string
		expectedError string
		// remedies maps the steps that each remedy gives to the expected row.
		remedies map[string]string
	}{
		"unnumbered column": {
			newTableWithoutOID("public.users", original), newTableWithoutOID("public.users", renamed),
			[]string{maskSSN}, "may have been renamed to tax_id",
			map[string]string{maskSSN + ",tax_id": "1||b", maskSSN + "*": "1|a|b"},
		},
		"unnumbered table": {
			newTableWithoutOID("public.users", original), newTableWithoutOID("public.people", original),
			[]string{maskSSN + onlyUsers}, "may be that table under a new name",
			map[string]string{
				maskSSN + onlyUsers + "|.*people":                                       "1||b",
				maskSSN + strings.Replace(onlyUsers, "users", "people; negate=true", 1): "1|a|b",
			},
		},
		"omitted column takes a listed name": {
			transformtest.NewTable("public.users", original),
			transformtest.NewTable("public.users", "id:int4* note:text old:text"),
			[]string{"ReplaceField$Value; include=id,note"}, "omitted this column as ssn",
			map[string]string{"ReplaceField$Value; include=id": "1", "ReplaceField$Value; include=id,note,ssn*": "1|a"},
		},
		"filtered table": {
			transformtest.NewTable("public.users", original), transformtest.NewTable("public.people", original),
			[]string{filter}, "filtered out this table as public.users",
			map[string]string{filter + "|.*people": "", "Flatten$Key\n" + filter: "1|a|b"},
		},
		"flattened column": {
			transformtest.NewTable("public.users", original), transformtest.NewTable("public.users", renamed),
			[]string{"Flatten$Value", "MaskField$Value; fields=after.ssn,before.ssn"}, "may have been renamed to", nil,
		},
	} {
		t.Run(name, func(t *testing.T) {
			failRun := func() envelope.Checkpoint {
				checkpoint := envelope.Checkpoint{}
				if _, err := runFromCheckpoint(t, checkpoint, test.steps, test.before.NewInsert("1|a|b")); err != nil {
					t.Fatal(err)
				}
				out, err := runFromCheckpoint(t, checkpoint, test.steps, test.after.NewInsert("1|a|b"))
				transformtest.AssertError(t, err, test.expectedError, "Remedy")
				transformtest.AssertRecords(t, out, transformtest.FormatRecord)
				return checkpoint
			}
			failRun()
			for steps, expected := range test.remedies {
				out, err := runFromCheckpoint(t, failRun(), strings.Split(steps, "\n"), test.after.NewInsert("1|a|b"))
				if err != nil {
					t.Fatalf("%s: %v", steps, err)
				}
				if expected == "" {
					transformtest.AssertRecords(t, out, transformtest.FormatRecord)
				} else {
					transformtest.AssertRecords(t, out, transformtest.FormatRecord, expected)
				}
			}
		})
	}
}

func TestTracker_UnmatchedEntries(t *testing.T) {
	recordSchemas := []*envelope.RecordSchema{
		transformtest.NewTable("public.users", "id:int4* ssn:text email:text").RecordSchema,
		newReplacementTable("public.orders", "at:timestamp").RecordSchema,
	}
	for _, test := range []struct {
		step, expectedError string
		// isSimilar is true if the entry is fatal even when some tables are unknown.
		isSimilar bool
	}{
		{"MaskField$Value; fields=snn", "nearest is ssn", true},
		{"MaskField$Value; fields=after.ssn", "nearest is ssn", true},
		{"MaskField$Value; fields=social_security", "never has", false},
		{"MaskField$Value; fields=emial", "nearest is email", true},
		{"ReplaceField$Value; exclude=public.users.ssn", "nearest is ssn", true},
		{"ReplaceField$Value; exclude=ssn email", "never has", true},
		{"Cast$Value; spec=emal:string", "nearest is email", true},
		{maskSSN + onlyUsers + "s", "ssn in topic shop.public.users", true},
		{transformtest.ConvertToDenverStep + "; include.list=source:ordres:at", `"source:ordres*:at"`, true},
		{transformtest.UnwrapStep + "; add.fields=op,tabel", "nearest is table", true},
		{"MaskField$Value; fields=ssn,card*", "", false},
		{transformtest.ConvertToDenverStep + "; include.list=source:orders,invoices*:at", "", false},
	} {
		tracker := connectors.SourceConnector.NewTracker()
		chain, err := transformtest.ParseTrackedChain(tracker, test.step)
		for _, recordSchema := range recordSchemas {
			err = errs.Join(err, chain.Check(recordSchema))
		}
		if err != nil {
			t.Fatal(err)
		}
		warnings, err := tracker.CheckUnmatched(transform.MatchScope{Schemas: recordSchemas, IsComplete: true})
		if test.expectedError != "" {
			transformtest.AssertError(t, err, test.expectedError)
		} else if err != nil || len(warnings) != 1 {
			t.Errorf("%s: got %v and warnings %q, expected one warning", test.step, err, warnings)
		}
		_, err = tracker.CheckUnmatched(transform.MatchScope{Schemas: recordSchemas})
		if (err != nil) != test.isSimilar {
			t.Errorf("%s with incomplete evidence: got %v", test.step, err)
		}
	}
}

func TestMaskField_DerivedColumn(t *testing.T) {
	people := transformtest.NewTable("public.people", "id:int4* born:timestamp")
	chain := transformtest.MustParseChain(t, transformtest.ConvertToDenverStep+"; converted.suffix=_local",
		"MaskField$Value; fields=born")
	transformtest.AssertRecords(t, transformtest.RunChain(t, chain, people.NewInsert("1|2000-06-01 12:00:00")),
		transformtest.FormatRecord, "1|1970-01-01 00:00:00|1970-01-01 00:00:00")
}

func TestMaskField_ColumnNamedAsEnvelopeField(t *testing.T) {
	people := transformtest.NewTable("public.people", "id:int4* source:text")
	transformtest.AssertFatal(t, transformtest.MustParseChain(t, "ReplaceField$Value; exclude=source"),
		people.NewInsert("1|web"), "write the pattern source*")
	transformtest.AssertRecords(t,
		transformtest.RunChain(t, transformtest.MustParseChain(t, "ReplaceField$Value; exclude=source*"),
			people.NewInsert("1|web")), transformtest.FormatRecord, "1")
}

func TestKeyColumn_Protected(t *testing.T) {
	people := transformtest.NewTable("public.people", "ssn:text* id:int4")
	for _, steps := range [][]string{
		{maskSSN},
		{"ReplaceField$Value; include=id"},
		{maskSSN, "MaskField$Key; fields=ssn"},
		{maskSSN, "ExtractField$Key; field=ssn"},
		{"ExtractField$Key; field=ssn", maskSSN},
		{"ReplaceField$Value; exclude=ssn", "ReplaceField$Key; renames=ssn:k", "Cast$Key; spec=k:string"},
		{"ReplaceField$Value; exclude=ssn", "ReplaceField$Key; exclude=ssn"},
	} {
		transformtest.AssertError(t, transformtest.MustParseChain(t, steps...).Check(people.RecordSchema), "column",
			"message.key.columns")
	}
	for _, steps := range [][]string{
		{transformtest.UnwrapStep, maskSSN, "ValueToKey; fields=id"},
		{transformtest.UnwrapStep, "ValueToKey; fields=id", maskSSN},
	} {
		moved := people.NewInsert("secret|1")
		moved.Headers = []envelope.Header{{Key: "__debezium.oldkey", Value: []byte(`{"ssn":"former"}`)}}
		out := transformtest.RunChain(t, transformtest.MustParseChain(t, steps...), moved)
		transformtest.AssertRecords(t, out, func(r envelope.Record) string {
			return transformtest.FormatValue(r.Schema.Key, r.Key) + " " + transformtest.FormatRecord(r)
		}, "1 |1")
		if len(out[0].Headers) > 0 {
			t.Errorf("%q leaves the headers %q", steps, out[0].Headers)
		}
	}
}

func TestValueToKey_UpdatedField(t *testing.T) {
	users := transformtest.NewTable("public.users", "id:int4* email:text note:text")
	steps := []string{
		transformtest.UnwrapStep, "InsertField$Value; static.field=shop; static.value=north",
		"ValueToKey; fields=shop,email",
	}
	formatKey := func(r envelope.Record) string {
		return string(r.Op) + " " + transformtest.FormatValue(r.Schema.Key, r.Key)
	}
	out := transformtest.RunChain(t, transformtest.MustParseChain(t, steps...), users.NewUpdate("1|a|x", "1|a|y"),
		users.NewUpdate("1|a|y", "1|b|y"))
	transformtest.AssertRecords(t, out, formatKey, "u north|a", "d north|a", "c north|b")
	transformtest.AssertFatal(t, transformtest.MustParseChain(t, steps...), users.NewUpdate("", "1|b|y"),
		"column email", "REPLICA IDENTITY FULL")
	transformtest.AssertError(t, transformtest.MustParseChain(t, steps...).Check(users.WithIdentity(1).RecordSchema),
		"column email", "REPLICA IDENTITY FULL")
}
