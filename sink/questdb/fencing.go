package questdb

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/walclock/walclock/sink/driver"
)

// ownership is a session's claim on checkpoint entries. A claim with a higher epoch fences it.
type ownership struct {
	client    *client
	connector string
	epoch     int64
	// scopes holds the names of the claimed entries, or only "" if all are claimed.
	scopes []string
}

func (o *ownership) claim(ctx context.Context, entryNames []string) error {
	rows, err := o.client.queryApplied(ctx, ownersTable,
		fmt.Sprintf("SELECT epoch FROM %s WHERE connector = %s ORDER BY epoch DESC LIMIT 1", ownersTable,
			quoteLiteral(o.connector)))
	if err != nil {
		return err
	}
	claimCount := int64(1)
	if len(rows) > 0 {
		claimCount += rows[0][0].parseInt() >> epochRandomBits
	}
	o.epoch = claimCount<<epochRandomBits | rand.Int64N(1<<epochRandomBits)
	o.scopes = entryNames
	if len(entryNames) == 0 {
		o.scopes = []string{""}
	}
	var lines []byte
	for _, name := range o.scopes {
		lines = appendMetadataLine(lines, ownersTable, newTextField("connector", o.connector),
			newTextField("name", name), newIntField("epoch", o.epoch))
	}
	if err := o.client.postLines(ctx, lines); err != nil {
		return err
	}
	return o.client.waitForWAL(ctx, ownersTable)
}

// verify returns [driver.ErrFenced] if another session has claimed o's entries, and [driver.ErrTableDropped] if one of
// tables no longer has its ID.
func (o *ownership) verify(ctx context.Context, tables tableSet) error {
	rows, err := o.client.query(ctx, fmt.Sprintf(`SELECT true, name, epoch FROM %s WHERE connector = %s AND epoch <> %d
		UNION ALL SELECT false, table_name::varchar, id::long FROM tables() WHERE table_type = 'T'`, ownersTable,
		quoteLiteral(o.connector), o.epoch))
	if err != nil {
		return err
	}
	isUnchanged := make(map[string]bool, len(tables))
	for _, row := range rows {
		name := row[1].text
		number := row[2].parseInt()
		if isOwnerRow := row[0].isTrue(); !isOwnerRow {
			isUnchanged[name] = tables[name] != nil && tables[name].ID == number
			continue
		}
		isLaterOverlappingClaim := number > o.epoch && (name == "" || o.scopes[0] == "")
		if slices.Contains(o.scopes, name) || isLaterOverlappingClaim {
			return driver.ErrFenced
		}
	}
	for name := range tables {
		if !isUnchanged[name] {
			return fmt.Errorf("%w: %s", driver.ErrTableDropped, name)
		}
	}
	return nil
}
