package capture

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
)

func TestRowFilter_HashedKeyStaysOutOfCheckpoint(t *testing.T) {
	f := newFixture(t, `CREATE TABLE users (email text PRIMARY KEY, body text);
		ALTER TABLE users ALTER body SET STORAGE EXTERNAL; INSERT INTO users VALUES ('a-secret', repeat('x', 5000))`,
		properties{"column.mask.hash.v2.SHA-256.with.salt.pepper": "public.users.email"})
	if f.isVersionAtLeast(15) { // 14 has no row filters
		f.exec("CREATE PUBLICATION $NAME FOR TABLE users WHERE (email > 'm')")
	}
	f.destination.setBeforeCommit(func(batch *envelope.Batch, _ []record) error {
		if strings.Contains(fmt.Sprint(batch.Checkpoint), "-secret") {
			return errs.Code("TEST").Errorf("the checkpoint contains the unhashed key")
		}
		return nil
	})
	f.runOnce()
	f.exec("UPDATE users SET email = 'z-secret'")
	f.runOnce()
	isSnapshotRow := func(rec record) bool { return rec.op == envelope.OpRead }
	assertEqual(t, slices.ContainsFunc(f.destination.takeRecords(), isSnapshotRow), true)
}
