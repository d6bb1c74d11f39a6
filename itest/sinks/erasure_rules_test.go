package sinks

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
)

func hashWithSalt(value string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte("salt"+value))) }

func TestErasure_EveryKindOfRule(t *testing.T) {
	for mode, isCurrent := range map[string]string{
		"mirror": "TRUE", "soft-delete": "_deleted_at IS NULL", "history": "_valid_to > '9999-01-01'",
	} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			p := newPipeline(t, mode != "mirror", true)
			people := p.prefix + "people"
			logins := p.prefix + "logins"
			execute := func(statements string) {
				p.source.Exec(t, strings.NewReplacer("@people", people, "@logins", logins).Replace(statements))
			}
			execute(`CREATE TABLE @people (id int PRIMARY KEY, excluded text, masked text, hashed text, truncated text,
					transformed text, unlisted text, born timestamptz, kept text) PARTITION BY RANGE (id);
				CREATE TABLE old PARTITION OF @people FOR VALUES FROM (0) TO (2);
				CREATE TABLE new PARTITION OF @people FOR VALUES FROM (2) TO (9);
				INSERT INTO @people SELECT n, v, v, v, v, v, v, '1971-06-01', 'k' FROM generate_series(1, 4) n,
					lower('s3cret') v;
				CREATE TABLE @logins (email text PRIMARY KEY, visits int);
				INSERT INTO @logins VALUES ('s3cret1', 1), ('s3cret2', 2)`)
			p.addSettings("walclock.mode="+mode, "transforms.timezone.converted.suffix=_denver")
			p.runOnce(0)
			execute(`UPDATE @people SET kept = 'v2' WHERE id = 2; DELETE FROM @people WHERE id = 3;
				DELETE FROM @logins WHERE visits = 2;
				DROP TABLE old; ALTER TABLE @people DROP masked; ALTER TABLE @people ADD masked text;
				UPDATE @people SET masked = 's3cret'`)
			p.runOnce(0)

			p.addSettings("column.exclude.list=public."+people+".excluded,public."+people+".born",
				"column.mask.with.3.chars=public."+people+".masked",
				"column.mask.hash.v2.SHA-256.with.salt.salt=public."+people+".hashed,public."+logins+".email",
				"column.truncate.to.2.chars=public."+people+".truncated",
				"sink:transforms=omit", "sink:transforms.omit.type=ReplaceField$Value",
				"sink:transforms.omit.exclude=unlisted",
				"transforms=mask", "transforms.mask.type=MaskField$Value", "transforms.mask.fields=transformed",
				"transforms.mask.replacement=x")
			p.requestSnapshot()
			p.runOnce(0)
			for _, target := range p.targets {
				assertNoSecrets(t, target)
			}
			protected := "|***|" + hashWithSalt(secretText) + "|s3|x|"
			p.assertCurrentRows("id, masked, hashed, truncated, transformed, kept", people, "id > 1", isCurrent,
				"2"+protected+"v2", "4"+protected+"k")
			p.assertCurrentRows("email, visits", logins, "TRUE", isCurrent, hashWithSalt("s3cret1")+"|1")

			// A snapshot under unchanged rules erases nothing.
			execute("DELETE FROM @people WHERE id = 4")
			p.requestSnapshot()
			if output := p.runOnce(0); strings.Contains(output, "erased") {
				t.Error("the second snapshot erased a column again")
			}
		})
	}
}
