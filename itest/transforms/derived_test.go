package transforms

import (
	"slices"
	"testing"
)

func TestExclusion_DropsDerivedColumn(t *testing.T) {
	converter := []string{
		"transforms=zone", "transforms.zone.type=TimezoneConverter",
		"transforms.zone.converted.timezone=Asia/Tokyo", "transforms.zone.converted.suffix=_local",
	}
	const otherColumns = "id,born_again,born_again_local"
	for name, test := range map[string]struct {
		usesKafka       bool
		settings        []string
		expectedColumns string
	}{
		"ReplaceField":      {false, formatTransform("", "ReplaceField$Value", "exclude=born"), otherColumns},
		"sink ReplaceField": {true, formatTransform("sink:", "ReplaceField$Value", "exclude=born"), otherColumns},
		"direct sink list":  {false, []string{"field.exclude.list=born"}, otherColumns},
		"Kafka sink list":   {true, []string{"field.exclude.list=born"}, otherColumns},
		"renamed derived column": {
			false, formatTransform("", "ReplaceField$Value", "exclude=born", "renames=born_local:kept"),
			"id,born_again,kept,born_again_local",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, test.usesKafka,
				`CREATE TABLE users (id int PRIMARY KEY, born timestamptz, born_again timestamptz);
				INSERT INTO users VALUES (1, '1987-03-04 05:06Z', '2024-01-01 12:00Z')`)
			assertSucceeds(t, f.runCommand(t, "replicate", slices.Concat(converter, test.settings)...))
			assertRows(t, f.target.QueryRows(t, `SELECT string_agg(attname, ',' ORDER BY attnum) FROM pg_attribute
				WHERE attrelid = 'users'::regclass AND attnum > 0`), [][]string{{test.expectedColumns}})
		})
	}
}
