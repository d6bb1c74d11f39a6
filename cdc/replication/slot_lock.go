package replication

import (
	"context"
	"fmt"

	"github.com/walclock/walclock/cdc/sourcedb"
)

// Every session that may use a slot holds a shared advisory lock on its name, from before it reads the slot's state.
// A failed start-up takes the lock exclusively before it drops what it has created, so that it cannot drop a slot or a
// publication that another process has taken over meanwhile.

func (s Slot) formatLockKey() string {
	return "hashtextextended(" + sourcedb.QuoteLiteral("walclock slot "+s.Name) + ", 0)"
}

// LockShared registers s.Conn as a user of the slot until it is closed. It waits for a rollback that is in progress.
func (s Slot) LockShared(ctx context.Context) error {
	if err := s.Conn.Exec(ctx, "SELECT pg_advisory_lock_shared("+s.formatLockKey()+")"); err != nil {
		return fmt.Errorf("lock replication slot %s: %w", s.Name, err)
	}
	return nil
}

// LockExclusive excludes other users of the slot until s.Conn is closed. It fails if there is one after 3 seconds,
// which allows for the backends of connections that have just been closed.
func (s Slot) LockExclusive(ctx context.Context) error {
	statements := "SET LOCAL lock_timeout = '3s'; SELECT pg_advisory_lock(" + s.formatLockKey() + ")"
	if err := s.Conn.Exec(ctx, statements); err != nil {
		return fmt.Errorf("wait for the other users of replication slot %s: %w", s.Name, err)
	}
	return nil
}
