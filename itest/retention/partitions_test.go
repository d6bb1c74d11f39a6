package retention

import (
	"fmt"
	"strings"
	"testing"

	"github.com/walclock/walclock/itest/servers"
)

// partitionCase is a partitioned table. Row 1 is in the partition _old, and row 2 is not.
type partitionCase struct {
	name, columns, partitionKey string
	oldBound, newBound          string
	oldValues, newValues        string
	isKeyless                   bool
}

func (c partitionCase) buildCreate(p *pipeline) {
	p.Helper()
	identity := "ALTER TABLE @%[1]s ADD PRIMARY KEY (id, k)"
	if c.isKeyless {
		identity = `ALTER TABLE @%[1]s REPLICA IDENTITY FULL; ALTER TABLE @%[1]s_old REPLICA IDENTITY FULL;
			ALTER TABLE @%[1]s_new REPLICA IDENTITY FULL`
	}
	p.execInSource(fmt.Sprintf(`CREATE TABLE @%[1]s (id int, %s) PARTITION BY %s;
		CREATE TABLE @%[1]s_old PARTITION OF @%[1]s %[4]s; CREATE TABLE @%[1]s_new PARTITION OF @%[1]s %[5]s;
		INSERT INTO @%[1]s VALUES (1, %[6]s), (2, %[7]s); `+identity,
		c.name, c.columns, c.partitionKey, c.oldBound, c.newBound, c.oldValues, c.newValues))
}

var (
	byTime = partitionCase{
		"times", "k timestamptz", "RANGE (k)", "FOR VALUES FROM ('-infinity') TO ('2026-02-01 00:00-07')", "DEFAULT",
		"'2026-02-01 06:59:59.999999Z'", "'2026-02-01 07:00Z'", false,
	}
	keylessByDate = partitionCase{
		"keyless", "k date", "RANGE (k)", "FOR VALUES FROM ('2026-01-01') TO ('2026-02-01')", "DEFAULT",
		"'2026-01-01'", "NULL", true,
	}
	byHash = partitionCase{
		"hashed", "k int", "HASH (k)", "FOR VALUES WITH (MODULUS 2, REMAINDER 0)",
		"FOR VALUES WITH (MODULUS 2, REMAINDER 1)", "1", "3", false,
	}
	evaluableCases = []partitionCase{
		byTime, keylessByDate,
		{"texts", "k text", "LIST (k)", `FOR VALUES IN ('it''s, (a) \', 'b')`, "FOR VALUES IN ('B')",
			`'it''s, (a) \'`, "'B'", false},
		{"fallback", "k uuid", "LIST (k)", "DEFAULT", "FOR VALUES IN ('00000000-0000-0000-0000-00000000000a')",
			"'00000000-0000-0000-0000-00000000000b'", "'00000000-0000-0000-0000-00000000000a'", false},
		{"pairs", "k numeric(6,2)", "RANGE (k, id)", "FOR VALUES FROM (MINVALUE, MINVALUE) TO (-1.5, 2)",
			"FOR VALUES FROM (-1.5, 2) TO (9, MAXVALUE)", "-1.5", "-1.5", false},
		{"flags", "k boolean", "LIST (k)", "FOR VALUES IN (NULL, false)", "FOR VALUES IN (true)", "NULL", "true", true},
	}
)

func TestDroppedPartition_RowsAreRetained(t *testing.T) {
	for name, usesKafka := range map[string]bool{"direct": false, "kafka": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newPipeline(t, usesKafka)
			expectedRetained := map[string]int64{}
			for _, c := range evaluableCases {
				c.buildCreate(p)
				expectedRetained[c.name] = 1
			}
			p.replicateOnce()
			// Half of the partitions are removed while walclock is stopped.
			p.execInSource("DROP TABLE @times_old, @keyless_old, @pairs_old")
			p.startReplication()
			p.execInSource("INSERT INTO @times VALUES (3, '2020-01-01')") // it is stored in the default partition
			p.waitForIDs("times", "1 2 3")
			p.execInSource("DROP TABLE @texts_old, @fallback_old, @flags_old")
			p.assertVerifyPasses(expectedRetained)

			// Row 2 leaves the source without an event, and row 4 shows that the snapshots have been applied.
			for _, c := range evaluableCases {
				p.execInSource(fmt.Sprintf(`TRUNCATE @%s_new; INSERT INTO @%[1]s VALUES (4, %s);
					ALTER TABLE @%[1]s ADD note int DEFAULT 7`, c.name, c.newValues))
			}
			p.execInSource(`INSERT INTO @times VALUES (3, '2020-01-01'); INSERT INTO @keyless VALUES (3, '2026-01-02')`)
			for _, c := range evaluableCases {
				p.waitForIDs(c.name, map[bool]string{false: "1 4", true: "1 3 4"}[c == byTime || c == keylessByDate])
			}
			p.assertVerifyPasses(expectedRetained)
			p.assertArchivedIDs("times", "2")
			p.assertArchivedIDs("pairs", "2")

			p.execInSource("TRUNCATE @texts, @flags")
			p.waitForIDs("texts", "1")
			p.waitForIDs("flags", "1")
		})
	}
}

func TestDroppedPartition_KeylessRowsInDefaultPartitionAreNotRepeated(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, false)
	keylessByDate.buildCreate(p)
	p.replicateOnce()
	p.execInSource("DROP TABLE @keyless_old; INSERT INTO @keyless VALUES (3, '2026-01-02'), (3, '2026-01-02')")
	p.replicateOnce()
	p.execInSource("ALTER TABLE @keyless ADD a int DEFAULT 7")
	p.replicateOnce()
	p.waitForIDs("keyless", "1 2 3 3")
	p.execInSource("ALTER TABLE @keyless ADD b int DEFAULT 7; INSERT INTO @keyless VALUES (4, '2026-01-02')")
	p.replicateOnce()
	p.waitForIDs("keyless", "1 2 3 3 4")
	p.assertVerifyPasses(map[string]int64{"keyless": 1})
	p.assertArchivedIDs("keyless", "")
}

func TestDroppedPartition_MultiLevelAndCoveredAgain(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, false, "table.include.list=public.@sales")
	p.execInSource(`CREATE TABLE @sales (id int, region text, year int, PRIMARY KEY (id, region, year))
			PARTITION BY LIST (region);
		CREATE TABLE east PARTITION OF @sales FOR VALUES IN ('east') PARTITION BY RANGE (year);
		CREATE TABLE east_1 PARTITION OF east FOR VALUES FROM (1) TO (2);
		CREATE TABLE east_2 PARTITION OF east FOR VALUES FROM (2) TO (4);
		CREATE TABLE west PARTITION OF @sales FOR VALUES IN ('west') PARTITION BY HASH (id);
		CREATE TABLE west_0 PARTITION OF west FOR VALUES WITH (MODULUS 1, REMAINDER 0);
		CREATE TABLE others PARTITION OF @sales DEFAULT;
		INSERT INTO @sales VALUES (1, 'east', 1), (2, 'east', 1), (3, 'east', 2),
			(4, 'east', 3), (5, 'west', 1), (6, 'north', 1)`)
	p.replicateOnce()
	p.execInSource(`ALTER TABLE east DETACH PARTITION east_1; DROP TABLE east_2, west;
		TRUNCATE others; ALTER TABLE @sales ADD note int DEFAULT 7; ALTER TABLE east_1 ADD note int`)
	p.replicateOnce()
	p.waitForIDs("sales", "1 2 3 4 5")
	p.assertVerifyPasses(map[string]int64{"sales": 5})

	p.execInSource("CREATE TABLE east_3 PARTITION OF east FOR VALUES FROM (3) TO (9)")
	p.replicateOnce()
	p.waitForIDs("sales", "1 2 3 5")

	p.execInSource(`DELETE FROM east_1 WHERE id = 2;
		ALTER TABLE east ATTACH PARTITION east_1 FOR VALUES FROM (1) TO (2)`)
	p.replicateOnce()
	p.waitForIDs("sales", "1 3 5")
	p.assertArchivedIDs("sales", "2 4 6")
	p.assertVerifyPasses(map[string]int64{"sales": 2})
}

func TestDroppedPartition_UnevaluableBoundsAreArchived(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, false, "column.mask.with.1.chars=public.@masked.k", "column.exclude.list=public.@excluded.k")
	cases := []partitionCase{
		byHash,
		{"expression", "k int", "LIST ((k % 2))", "FOR VALUES IN (0)", "FOR VALUES IN (1)", "4", "5", true},
		{"collated", "k text", "RANGE (k)", "FOR VALUES FROM ('a') TO ('n')", "DEFAULT", "'b'", "'x'", false},
		{"masked", "k text", "LIST (k)", "FOR VALUES IN ('*')", "DEFAULT", "'*'", "'x'", true},
		{"excluded", "k int", "LIST (k)", "FOR VALUES IN (0)", "DEFAULT", "0", "5", true},
		{"converted", "k timestamptz", "RANGE (k)", byTime.oldBound, "DEFAULT",
			byTime.oldValues, byTime.newValues, true},
	}
	p.arguments = append(p.arguments, "--timezone", "Asia/Tokyo")
	for _, c := range cases {
		c.buildCreate(p)
	}
	p.replicateOnce()
	for _, c := range cases {
		p.execInSource("DROP TABLE @" + c.name + "_old")
	}
	p.replicateOnce()
	for _, c := range cases {
		p.waitForIDs(c.name, "1 2")
	}
	p.execInSource("TRUNCATE @collated")
	p.runCommand("snapshot")
	p.replicateOnce()
	for _, c := range cases {
		if c.name == "collated" {
			p.waitForIDs(c.name, "")
			p.assertArchivedIDs(c.name, "1 2")
		} else {
			p.waitForIDs(c.name, "2")
			p.assertArchivedIDs(c.name, "1")
		}
	}
}

func TestDroppedPartition_DeleteSetting(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, false)
	cases := []partitionCase{byTime, keylessByDate, byHash}
	for _, c := range cases {
		c.buildCreate(p)
	}
	p.replicateOnce()
	p.execInSource("DROP TABLE @times_old")
	p.replicateOnce()

	p.arguments = append(p.arguments, "--set", "walclock.dropped.partitions=delete")
	process := p.startReplication()
	p.waitForIDs("times", "2")
	p.execInSource("DROP TABLE @keyless_old, @hashed_old")
	for _, c := range cases {
		p.waitForIDs(c.name, "2")
		p.assertArchivedIDs(c.name, "1")
	}
	p.assertVerifyPasses(map[string]int64{"times": 0, "keyless": 0, "hashed": 0})
	servers.WaitUntil(t, func() error {
		count := strings.Count(process.Output(), "rows that the source does not have")
		if count != len(cases)*len(p.targets) {
			return fmt.Errorf("the log reports %d removals, expected one for each table and target", count)
		}
		return nil
	})
}

func TestDroppedPartition_CheckpointWithoutBounds(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, false)
	target := p.targets["postgres"]
	p.targets = map[string]*servers.Database{"postgres": target}
	p.arguments = p.arguments[:2]
	partitionCase{
		"years", "k int", "RANGE (k)", "FOR VALUES FROM (1) TO (2)", "FOR VALUES FROM (2) TO (3)", "1", "2", false,
	}.buildCreate(p)
	p.replicateOnce()
	target.Exec(t, "UPDATE walclock_bookmarks SET value = value::jsonb - 'retention' WHERE name LIKE 'wal.table.%'")

	p.execInSource("DROP TABLE @years_old")
	output := p.replicateOnce()
	p.execInSource("CREATE TABLE @years_next PARTITION OF @years FOR VALUES FROM (3) TO (4)")
	output += p.replicateOnce()
	if strings.Contains(output, "snapshot finished") || strings.Contains(output, "re-snapshot scheduled") {
		t.Errorf("the upgrade started a snapshot:\n%s", output)
	}
	p.execInSource("ALTER TABLE @years ADD note int DEFAULT 7")
	p.replicateOnce()
	p.waitForIDs("years", "1 2")
	p.assertVerifyPasses(map[string]int64{"years": 1})
}
