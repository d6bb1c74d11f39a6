package poll

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"math/big"
	"strings"

	"github.com/walclock/walclock/envelope"
)

var errStopped = errors.New("the caller stopped reading")

// readPositions yields the position of each row that "SELECT ... from" gives, and then any error. A position is valid
// until the next one. Stopping early makes the session unusable.
func (c *cursor) readPositions(ctx context.Context, s session, from string) iter.Seq2[rowPosition, error] {
	selected := cursor{idIndex: -1}
	var names []string
	selectColumn := func(index int) int {
		selected.columns = append(selected.columns, c.columns[index])
		names = append(names, s.quoteIdentifier(c.columns[index].name))
		return len(names) - 1
	}
	for _, index := range c.timestampIndexes {
		selected.timestampIndexes = append(selected.timestampIndexes, selectColumn(index))
	}
	if c.idIndex >= 0 {
		selected.idIndex = selectColumn(c.idIndex)
	}
	return func(yield func(rowPosition, error) bool) {
		err := s.streamQuery(ctx, "SELECT "+strings.Join(names, ", ")+from, nil, resultHandler{
			onColumns: func(columns []column) error { return requireSameColumns(columns, selected.columns) },
			onRow: func(row []envelope.Value) error {
				if !yield(selected.getPosition(row), nil) {
					return errStopped
				}
				return nil
			},
		})
		if err != nil && !errors.Is(err, errStopped) {
			yield(rowPosition{}, err)
		}
	}
}

// findFirstUncommitted returns the lowest position that a READ UNCOMMITTED session sees and a normal one does not,
// or zero. It needs only SELECT, whereas MySQL's list of transactions needs PROCESS. from must order the rows.
func (c *cursor) findFirstUncommitted(
	ctx context.Context, normal, dirty session, from string,
) (checkpointEntry, error) {
	nextCommitted, stop := iter.Pull2(c.readPositions(ctx, normal, from))
	defer stop()
	var first checkpointEntry
	committed, committedErr, hasCommitted := nextCommitted()
	for position, err := range c.readPositions(ctx, dirty, from) {
		if err != nil {
			return first, err
		}
		isZeroDate := len(c.timestampIndexes) > 0 && !position.timestamp.HasData()
		if first != (checkpointEntry{}) || isZeroDate {
			continue
		}
		for hasCommitted && committedErr == nil && committed.compare(position) < 0 {
			committed, committedErr, hasCommitted = nextCommitted()
		}
		if hasCommitted && committedErr == nil && committed.compare(position) == 0 {
			committed, committedErr, hasCommitted = nextCommitted()
		} else {
			first = c.newCheckpointEntry(position)
		}
	}
	for hasCommitted && committedErr == nil {
		_, committedErr, hasCommitted = nextCommitted()
	}
	return first, committedErr
}

// compare orders positions as ORDER BY does in MySQL, where zero dates, which are read as NULL, come first.
func (p rowPosition) compare(q rowPosition) int {
	if p.timestamp.HasData() != q.timestamp.HasData() {
		if p.timestamp.HasData() {
			return 1
		}
		return -1
	}
	order := cmp.Or(cmp.Compare(p.timestamp.Int(), q.timestamp.Int()),
		cmp.Compare(p.timestamp.Nanos(), q.timestamp.Nanos()))
	switch {
	case order != 0 || p.id.Equal(q.id):
		return order
	case p.id.Bytes() == nil && q.id.Bytes() == nil:
		return cmp.Compare(p.id.Int(), q.id.Int())
	default:
		return parseID(p.id).Cmp(parseID(q.id))
	}
}

// parseID returns the number that id holds as an integer or as decimal digits.
func parseID(id envelope.Value) *big.Rat {
	number, isDecimal := new(big.Rat).SetString(string(id.Bytes()))
	if !isDecimal {
		return big.NewRat(id.Int(), 1)
	}
	return number
}
