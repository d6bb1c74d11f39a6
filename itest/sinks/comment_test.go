package sinks

import "testing"

func TestColumnComment_FollowsTheZone(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		snapshotInZone := func(zone string) *scriptTable {
			visits := newScriptTable("visits", "id int4 key", "at timestamp "+zone, "noted timestamp "+zone)
			s.applyBatch(visits.beginSnapshot(), visits.read("1", "2026-01-01 00:00:00", null), visits.endSnapshot())
			return visits
		}
		snapshotInZone("")
		s.execSQL(s.chooseByProduct("COMMENT ON COLUMN visits.noted IS 'by a user'",
			"ALTER TABLE visits MODIFY noted datetime(6) COMMENT 'by a user'"))
		snapshotInZone("@America/Denver")
		s.assertComments("at|Wall clock in America/Denver", "noted|by a user")
		visits := snapshotInZone("@Asia/Tokyo")
		s.assertComments("at|Wall clock in Asia/Tokyo", "noted|by a user")

		// The first release left the former zone in the comment.
		s.execSQL(s.chooseByProduct("COMMENT ON COLUMN visits.at IS 'Wall clock in UTC'",
			"ALTER TABLE visits MODIFY at datetime(6) COMMENT 'Wall clock in UTC'"))
		s.execSQL(`UPDATE walclock_tables SET state = REPLACE(state, ',"tracks_protection":true', '')`)
		s.applyBatch(visits.delete("1"))
		s.assertComments("at|Wall clock in Asia/Tokyo", "noted|by a user")

		s.keys["schema.evolution"] = "none"
		snapshotInZone("")
		s.assertComments("at|", "noted|by a user")
	})
}
