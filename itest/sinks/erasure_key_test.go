package sinks

import (
	"strings"
	"testing"
)

func TestErasure_FormerPrimaryKey(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, false, false)
	p.source.Exec(t, `CREATE TABLE people (ssn text PRIMARY KEY, id int NOT NULL);
		ALTER TABLE people REPLICA IDENTITY FULL; INSERT INTO people VALUES ('s3cret1', 1), ('s3cret2', 2)`)
	p.runOnce(0)
	p.addSettings("column.exclude.list=public.people.ssn", "message.key.columns=public.people:id")
	p.requestSnapshot()
	for product, statement := range map[string]string{
		"postgres": "ALTER TABLE people DROP CONSTRAINT people_pkey, ADD PRIMARY KEY (id)",
		"mysql":    "ALTER TABLE people DROP PRIMARY KEY, ADD PRIMARY KEY (id)",
	} {
		if output := p.runOnce(1); !strings.Contains(output, "replace that primary key") {
			t.Fatalf("the error lacks the remedy before %s is altered", product)
		}
		p.targets[product].Exec(t, statement)
	}
	p.source.Exec(t, "INSERT INTO people VALUES ('s3cret3', 3), ('s3cret4', 4)")
	p.runOnce(0)
	for _, target := range p.targets {
		assertNoSecrets(t, target)
	}
	p.assertCurrentRows("id", "people", "TRUE", "TRUE", "1", "2", "3", "4")
}
