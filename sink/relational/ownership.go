package relational

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"

	"github.com/walclock/walclock/sink/driver"
)

// allEntries is the name in walclock_owners that matches every checkpoint entry of a connector.
const allEntries = ""

// ownership is a session's claim on checkpoint entries, which fences every earlier session that wrote them.
type ownership struct {
	dialect   *Dialect
	connector string
	// id identifies the session in walclock_owners, and the advisory lock that it holds until it disconnects.
	id lockID
	// entryNames holds the names of the session's rows in walclock_owners. It is nil until claim succeeds.
	entryNames []string
}

func newOwnership(dialect *Dialect, connector string) *ownership {
	return &ownership{dialect: dialect, connector: connector, id: 1 + rand.N[lockID](1<<62)}
}

func (o *ownership) isClaimed() bool { return o.entryNames != nil }

// claim makes this session the owner of entryNames, or of all entries if that is empty. It terminates the backends of
// the previous owners, since a suspended process would otherwise hold its row locks indefinitely.
func (o *ownership) claim(ctx context.Context, executor Executor, entryNames []string) error {
	literal := o.dialect.Literal
	connector := literal(o.connector)
	conflicting := "FROM walclock_owners WHERE connector = " + connector
	if len(entryNames) == 0 {
		entryNames = []string{allEntries}
	} else {
		conflicting += " AND name IN ('', " + JoinList(entryNames, literal) + ")"
	}
	previousOwners, err := listOwners(ctx, executor, conflicting)
	if err != nil {
		return err
	}
	values := JoinList(entryNames, func(name string) string {
		return fmt.Sprintf("(%s, %s, %d)", connector, literal(name), o.id)
	})
	claimSQL := fmt.Sprintf("DELETE %s; INSERT INTO walclock_owners VALUES %s %s; COMMIT",
		conflicting, values, o.dialect.OnConflict("connector, name", "owner"))

	// If no row is locked, the claim precedes the termination, so that a previous owner detects that it is fenced.
	locks := advisoryLocks{dialect: o.dialect, executor: executor}
	lockErr := executor.Exec(ctx, "BEGIN; SELECT 1 "+conflicting+" FOR UPDATE NOWAIT; "+claimSQL)
	if lockErr != nil {
		if err := executor.Exec(ctx, "ROLLBACK"); err != nil {
			return err
		}
		locks.terminateHolders(ctx, previousOwners...)
		if err := executor.Exec(ctx, "BEGIN; "+claimSQL); err != nil {
			return err
		}
	}
	o.entryNames = entryNames
	locks.terminateHolders(ctx, previousOwners...)
	return nil
}

// verify returns [driver.ErrFenced] if another session has claimed any of the entries. lockingClause may be empty.
func (o *ownership) verify(ctx context.Context, executor Executor, lockingClause string) error {
	query := fmt.Sprintf("SELECT name FROM walclock_owners WHERE connector = %s AND name IN (%s) AND owner = %d %s",
		o.dialect.Literal(o.connector), JoinList(o.entryNames, o.dialect.Literal), o.id, lockingClause)
	rows, err := executor.Query(ctx, query)
	if err == nil && len(rows) < len(o.entryNames) {
		return driver.ErrFenced
	}
	return err
}

// listOwners returns the owners in the rows of walclock_owners that fromClause selects.
func listOwners(ctx context.Context, executor Executor, fromClause string) (owners []lockID, err error) {
	rows, err := executor.Query(ctx, "SELECT DISTINCT owner "+fromClause)
	for _, row := range rows {
		owner, _ := strconv.ParseInt(row[0], 10, 64) // the column is a bigint
		owners = append(owners, lockID(owner))
	}
	return owners, err
}
