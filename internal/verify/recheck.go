package verify

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/walclock/walclock/cdc/snapshot"
	"github.com/walclock/walclock/cdc/state"
	"github.com/walclock/walclock/sink/driver"
)

const (
	// maxRowVersions bounds the source row versions that are stored for one batch.
	maxRowVersions = 1 << 18
	// minPasses is the number of passes for a row that keeps changing, regardless of the timeout.
	minPasses = 3
	// stablePassesWithoutXID is the number of stable passes that a row with no known xmin needs in a table with
	// concurrent writes, unless the timeout expires. Such a row may be inserted and deleted between two reads.
	stablePassesWithoutXID = 16
)

// rowVersion is a state that a candidate's key has had in the source during the comparison.
type rowVersion struct {
	candidate *candidate
	digestSum digest
}

// recheckBatch holds mismatch candidates that are read again together.
type recheckBatch struct {
	session *session
	group   *tableGroup
	reader  *rowReader

	// pending holds the undecided candidates by key.
	pending        map[string]*candidate
	sourceVersions map[rowVersion]bool
	hasKey         bool
	// hasConcurrentWrites is true once a candidate has become equal.
	hasConcurrentWrites bool
	// lookupKeys is nil unless the candidates can be looked up in the target. canLookUpSource is true if they also
	// can in the source.
	lookupKeys      [][]string
	canLookUpSource bool
	// supersededRowCount is the sum of countSupersededRows over the decided candidates.
	supersededRowCount int
}

func newRecheckBatch(s *session, group *tableGroup, reader *rowReader, mismatches []mismatch) *recheckBatch {
	b := &recheckBatch{
		session:         s,
		group:           group,
		reader:          reader,
		pending:         map[string]*candidate{},
		sourceVersions:  map[rowVersion]bool{},
		hasKey:          group.hasKey(),
		canLookUpSource: group.preservesKeys(),
	}
	for _, m := range mismatches {
		c := &candidate{previous: m}
		b.pending[m.key] = c
		b.sourceVersions[rowVersion{c, m.source}] = true
	}
	return b
}

// recheckCandidates returns the candidates that still differ. A candidate is equal when the target holds a version
// that the source has had. It is a confirmed difference when two consecutive passes observe the same on both sides,
// the source row was not written between them, and the target has passed the LSN of the first.
func (b *recheckBatch) recheckCandidates(ctx context.Context) (differing []*candidate, err error) {
	deadline := time.Now().Add(b.session.options.Timeout)
	for passCount := 1; len(b.pending) > 0; passCount++ {
		isCaughtUp, err := b.runPass(ctx)
		if err != nil {
			return nil, err
		}
		b.removeEqualCandidates(isCaughtUp)
		isLastPass := !isCaughtUp || passCount >= minPasses && time.Now().After(deadline)
		for key, c := range b.pending {
			requiredPassCount := 1
			if b.hasConcurrentWrites && c.previousXIDSum == 0 {
				requiredPassCount = stablePassesWithoutXID
			}
			if !isLastPass && c.stablePassCount < requiredPassCount {
				continue
			}
			delete(b.pending, key)
			if count := b.countSupersededRows(c); count > 0 {
				b.supersededRowCount += count
			} else {
				differing = append(differing, c)
			}
		}
	}
	return differing, nil
}

func (b *recheckBatch) removeEqualCandidates(isCaughtUp bool) {
	for key, c := range b.pending {
		c.finishPass(isCaughtUp)
		isSourceVersion := b.sourceVersions[rowVersion{c, c.previous.target}]
		if isSourceVersion || b.reader.isExpectedState(key, c.previous.source, c.previous.target) {
			delete(b.pending, key)
			b.hasConcurrentWrites = true
		}
	}
}

// countSupersededRows returns how many of the target rows of c may be earlier versions, provided that the target also
// has the source's row. Under routing by commit time, a change goes to the table of its own period and leaves the
// earlier tables unchanged.
func (b *recheckBatch) countSupersededRows(c *candidate) int {
	if !b.group.isRoutedByCommitTime() || len(b.group.targets) < 2 || c.lacksSourceRow(b.hasKey) {
		return 0
	}
	return max(c.target.rowCount-c.source.rowCount, 0)
}

// runPass waits for the target to catch up, then samples it, and then samples the source. Meanwhile it polls the
// source rows if a key lookup is possible, since the target may never be current for a frequently updated row.
func (b *recheckBatch) runPass(ctx context.Context) (isCaughtUp bool, err error) {
	var keys [][]*string
	var tables []driver.TableName
	for key, c := range b.pending {
		keys = append(keys, getKeyValues(key))
		c.target = rowSample{}
		if !slices.Contains(tables, getKeyTable(key)) {
			tables = append(tables, getKeyTable(key))
		}
	}
	b.lookupKeys = listLookupKeys(b.group, keys)
	var pollSource func() error
	if b.canLookUpSource && b.lookupKeys != nil && len(b.lookupKeys) <= state.MaxRequestKeys {
		pollSource = func() error { return b.sampleSource(ctx) }
	}
	waiter := catchUpWaiter{session: b.session, group: b.group}
	isCaughtUp, err = waiter.waitForTarget(ctx, pollSource)
	if err != nil {
		return false, err
	}
	if err := b.reader.refreshTargets(ctx); err != nil {
		return false, err
	}
	if b.group.isRoutedByCommitTime() {
		tables = b.group.targets
	}
	if err := runWhilePolling(pollSource, func() error { return b.sampleTarget(ctx, tables) }); err != nil {
		return false, err
	}
	return isCaughtUp, b.sampleSource(ctx)
}

func (b *recheckBatch) sampleTarget(ctx context.Context, tables []driver.TableName) error {
	return b.reader.readTargetRows(ctx, tables, b.lookupKeys, func(r *row) error {
		if c := b.pending[string(r.key)]; c != nil {
			c.target.addRow(r, b.hasKey, b.session.options.ShowValues)
		}
		return nil
	})
}

func (b *recheckBatch) sampleSource(ctx context.Context) error {
	for _, c := range b.pending {
		c.source = rowSample{}
	}
	var keys [][]string
	if b.canLookUpSource {
		keys = b.lookupKeys
	}
	_, err := b.reader.readSourceRows(ctx, keys, true, func(r *row) error {
		if c := b.pending[string(r.key)]; c != nil {
			c.source.addRow(r, b.hasKey, b.session.options.ShowValues)
		}
		return nil
	})
	// A key that only the target has may be invalid for the source column's type.
	if keys != nil && errors.Is(err, snapshot.ErrInvalidKey) {
		b.canLookUpSource = false
		return b.sampleSource(ctx)
	}
	for _, c := range b.pending {
		if c.source.digestSum != c.previous.source || c.source.xidSum != c.previousXIDSum {
			c.hasSourceChanged = true
		}
		if len(b.sourceVersions) < maxRowVersions {
			b.sourceVersions[rowVersion{c, c.source.digestSum}] = true
		}
	}
	return err
}
