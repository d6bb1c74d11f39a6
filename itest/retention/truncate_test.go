package retention

import "testing"

func TestDroppedPartition_TruncatedBeforeDrop(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, false)
	byTime.buildCreate(p)
	p.execInSource(`CREATE TABLE @times_later PARTITION OF @times FOR VALUES FROM ('2030-01-01') TO ('2031-01-01');
		INSERT INTO @times VALUES (3, '2030-06-01')`)
	p.replicateOnce()
	p.execInSource("DROP TABLE @times_old")
	p.replicateOnce()

	p.execInSource("TRUNCATE @times")
	p.execInSource("DROP TABLE @times_later; INSERT INTO @times VALUES (4, '2027-01-01')")
	p.startReplication()
	p.waitForIDs("times", "1 4")
	p.assertArchivedIDs("times", "2 3")
	p.assertVerifyPasses(map[string]int64{"times": 1})
}
