// Package orders is the table that the demo, the end-to-end tests and the benchmarks replicate,
// with the writes that they make to it and the check that a target matches it.
package orders

import "fmt"

// Zone is the time zone that the orders are converted to.
const Zone = "America/Denver"

// BuildCreateSQL returns the statement that creates the table.
func BuildCreateSQL(table string) string {
	return fmt.Sprintf(`CREATE TABLE %s (
		id          bigint PRIMARY KEY,
		customer_id integer NOT NULL,
		status      text NOT NULL,
		amount      numeric(12,2) NOT NULL,
		weight      double precision,
		paid        boolean NOT NULL,
		ref         uuid NOT NULL,
		note        text,
		created_at  timestamptz NOT NULL,
		shipped_at  timestamp)`, table)
}

// BuildInsertSQL returns a statement that adds the orders whose ids run from first to last, each an integer or SQL for
// one. Orders are 31 seconds apart, so a million of them span a year and both DST transitions.
func BuildInsertSQL(table string, first, last any) string {
	return fmt.Sprintf(`INSERT INTO %s
		SELECT n, n %% 100000, ('{new,paid,shipped,returned}'::text[])[n %% 4 + 1], n * 7919 %% 10000000 / 100.0,
		       n %% 100000 / 7.0, n %% 2 = 0, md5(n::text)::uuid,
		       concat('note ', md5((3 * n)::text), md5((5 * n)::text)),
		       '2026-01-01 00:00+00'::timestamptz + n * '31.000123 seconds'::interval,
		       '2026-01-02 00:00'::timestamp + n * '31.000457 seconds'::interval
		FROM generate_series((%v)::bigint, (%v)::bigint) AS n`, table, first, last)
}

// BuildBatchedSQL returns a block that runs a statement for each range of the numbers 1 to rows, and commits each.
// The statement sees its range as the variables low and high.
func BuildBatchedSQL(statement string, rows, perTransaction int) string {
	return fmt.Sprintf(`DO $$ DECLARE high bigint; BEGIN
		SET synchronous_commit = off;
		FOR low IN 1..%[2]d BY %[3]d LOOP
			high := least(low + %[3]d - 1, %[2]d);
			%[1]s;
			COMMIT;
		END LOOP;
		RESET synchronous_commit;
	END $$`, statement, rows, perTransaction)
}
