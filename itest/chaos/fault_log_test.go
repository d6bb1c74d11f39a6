package chaos

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"
	"time"
)

// The phases of a pipeline, as its target shows them.
const (
	phaseSnapshot = "snapshot"
	phaseHandover = "handover"
	phaseStream   = "stream"
)

// faultLog records a pipeline's faults, and the time at which rows arrived again after each.
type faultLog struct {
	mu     sync.Mutex
	phase  string
	faults []*injectedFault
}

type injectedFault struct {
	log                               *faultLog
	kind, phase                       string
	startedAt, clearedAt, recoveredAt time.Time
	// baseline is the first sample after the fault was cleared.
	baseline *progressSample
}

// progressSample is the progress of the source and the target at one time.
type progressSample struct {
	sampledAt              time.Time
	sourceTick, targetTick int64
	snapshotRowCount       int64
}

func (d *faultLog) setPhase(phase string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.phase = phase
}

func (d *faultLog) recordStart(kind string) *injectedFault {
	d.mu.Lock()
	defer d.mu.Unlock()
	s := &injectedFault{log: d, kind: kind, phase: d.phase, startedAt: time.Now()}
	d.faults = append(d.faults, s)
	return s
}

// markCleared records the end of the fault. Later calls have no effect.
func (s *injectedFault) markCleared() {
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	if s.clearedAt.IsZero() {
		s.clearedAt = time.Now()
	}
}

// recordSample marks a fault as recovered if the target has a transaction from after it, or has gained snapshot rows
// since.
func (d *faultLog) recordSample(now progressSample) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, s := range d.faults {
		switch {
		case !s.recoveredAt.IsZero() || s.clearedAt.IsZero() || now.sampledAt.Before(s.clearedAt):
		case s.baseline == nil:
			s.baseline = &now
		case now.targetTick > s.baseline.sourceTick ||
			s.phase == phaseSnapshot && now.snapshotRowCount > s.baseline.snapshotRowCount:
			s.recoveredAt = time.Now()
		}
	}
}

// listUnrecovered returns the kinds of the faults after which no rows have arrived yet.
func (d *faultLog) listUnrecovered() (kinds []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, s := range d.faults {
		if s.recoveredAt.IsZero() {
			kinds = append(kinds, s.kind)
		}
	}
	return kinds
}

// faultResult is the result of one fault. If other faults started before the recovery, recoveryTime counts from when
// the last of them was cleared.
type faultResult struct {
	kind, phase  string
	startedAt    time.Time
	recoveryTime time.Duration
	isRecovered  bool
}

func (d *faultLog) listResults() (results []faultResult) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, s := range d.faults {
		from := s.clearedAt
		for _, other := range d.faults {
			switch {
			case !other.startedAt.Before(s.recoveredAt):
			case other.clearedAt.IsZero() || other.clearedAt.After(s.recoveredAt):
				// Rows arrived during the other fault, so it did not delay the recovery.
			case other.clearedAt.After(from):
				from = other.clearedAt
			}
		}
		results = append(results, faultResult{
			s.kind, s.phase, s.startedAt, s.recoveredAt.Sub(from), !s.recoveredAt.IsZero(),
		})
	}
	return results
}

func (d *faultLog) String() string {
	var text strings.Builder
	for _, o := range d.listResults() {
		result := "no rows since"
		if o.isRecovered {
			result = fmt.Sprintf("rows after %.1f s", o.recoveryTime.Seconds())
		}
		fmt.Fprintf(&text, "%s %s, during %s: %s\n", o.startedAt.Format("15:04:05.0"), o.kind, o.phase, result)
	}
	return text.String()
}

// recoveryTarget is the target for the recovery time. It is reported but not asserted, since it depends on the machine.
const recoveryTarget = 10 * time.Second

// formatRecoveryTimes returns a table of recovery times by fault kind and by phase.
func formatRecoveryTimes(results []faultResult) string {
	delays := map[string][]time.Duration{}
	for _, o := range results {
		if o.isRecovered {
			for _, group := range []string{o.kind, "~during " + o.phase, "~~all"} {
				delays[group] = append(delays[group], o.recoveryTime)
			}
		}
	}
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "fault\tcount\tmedian\t95%%\tmax\tover %s\n", recoveryTarget)
	for _, group := range slices.Sorted(maps.Keys(delays)) {
		sorted := slices.Sorted(slices.Values(delays[group]))
		n := len(sorted)
		onTimeCount, _ := slices.BinarySearch(sorted, recoveryTarget)
		fmt.Fprintf(table, "%s\t%d\t%.1f\t%.1f\t%.1f\t%d\n", strings.TrimLeft(group, "~"), n,
			sorted[n/2].Seconds(), sorted[n*95/100].Seconds(), sorted[n-1].Seconds(), n-onTimeCount)
	}
	_ = table.Flush() // a write to a Builder cannot fail
	return text.String()
}

// checkRecovered returns an error if rows have not arrived since some fault.
func (d *faultLog) checkRecovered() error {
	if kinds := d.listUnrecovered(); kinds != nil {
		return fmt.Errorf("no rows have arrived since %q", kinds)
	}
	return nil
}
