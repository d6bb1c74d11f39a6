package progress

import (
	"slices"
	"time"

	"github.com/walclock/walclock/envelope"
)

// maxWALSamples bounds the memory of a long backlog, at the cost of precision.
const maxWALSamples = 1024

// backlogState holds what a [LagMonitor] has measured.
type backlogState struct {
	// measurement is the last successful one, which was requested at measuredAt. For a slot, record sets its Bytes
	// and OldestPendingAt.
	measurement LagMeasurement
	measuredAt  time.Time
	// measureErr is the error of the last attempt, or nil.
	measureErr error
	// pendingSince is the time of the first of the consecutive measurements that found pending changes, or zero.
	pendingSince time.Time
	// walSamples holds the WAL end positions that are not yet durable, oldest first.
	walSamples []walSample
	// clockSkew is the source's clock minus the local one.
	clockSkew time.Duration
}

// walSample records that the WAL had reached endLSN by sampledAt.
type walSample struct {
	endLSN    envelope.LSN
	sampledAt time.Time
}

func (b *backlogState) record(measurement LagMeasurement, durableLSN envelope.LSN, requestedAt, now time.Time) {
	if measurement.Slot != nil {
		b.computeSlotBacklog(&measurement, durableLSN, now)
	}
	b.measuredAt = requestedAt
	b.measurement = measurement
	if measurement.OldestPendingAt.IsZero() {
		b.pendingSince = time.Time{}
	} else if b.pendingSince.IsZero() {
		b.pendingSince = requestedAt
	}
}

// computeSlotBacklog sets the size and age of the pending WAL in m. WAL written since the previous measurement has
// no age yet.
func (b *backlogState) computeSlotBacklog(m *LagMeasurement, durableLSN envelope.LSN, now time.Time) {
	slot := m.Slot
	// The server read its clock before now, so the lag is underestimated by at most the response time.
	b.clockSkew = slot.ServerTime.Sub(now)
	durableLSN = max(durableLSN, slot.ConfirmedLSN)
	m.IsUnknown = !slot.Exists || durableLSN == 0
	if m.IsUnknown {
		b.walSamples = nil
		return
	}
	m.Bytes = int64(max(slot.WALEndLSN, durableLSN) - durableLSN)
	b.walSamples = slices.DeleteFunc(b.walSamples, func(sample walSample) bool {
		return sample.endLSN <= durableLSN || sample.endLSN > slot.WALEndLSN
	})
	if len(b.walSamples) > 0 {
		m.OldestPendingAt = b.walSamples[0].sampledAt
	}
	if len(b.walSamples) == maxWALSamples {
		for index := range maxWALSamples / 2 {
			b.walSamples[index] = b.walSamples[2*index]
		}
		b.walSamples = b.walSamples[:maxWALSamples/2]
	}
	hasNewWAL := len(b.walSamples) == 0 || b.walSamples[len(b.walSamples)-1].endLSN < slot.WALEndLSN
	if m.Bytes > 0 && hasNewWAL {
		b.walSamples = append(b.walSamples, walSample{slot.WALEndLSN, now})
	}
}

// isKnown reports whether the last attempt measured the backlog.
func (b *backlogState) isKnown() bool {
	return !b.measuredAt.IsZero() && !b.measurement.IsUnknown && b.measureErr == nil
}

// isValid is false if measuring fails and the connector has advanced, at advancedAt, since it last succeeded.
func (b *backlogState) isValid(advancedAt time.Time) bool {
	return b.measureErr == nil || advancedAt.Before(b.measuredAt)
}

// computeLag returns the age of the oldest pending change. advancedAt is the time of the connector's last progress.
func (b *backlogState) computeLag(now, advancedAt time.Time, isRunning bool) (lag time.Duration) {
	oldest := b.measurement.OldestPendingAt
	switch {
	case oldest.IsZero() || !b.isValid(advancedAt):
	case advancedAt.After(b.measuredAt):
		lag = b.measuredAt.Sub(oldest)
	default:
		lag = now.Sub(oldest)
	}
	if b.measureErr != nil && !isRunning && !b.measuredAt.IsZero() {
		lag = max(lag, now.Sub(maxTime(b.measuredAt, advancedAt))) // a change may have been committed since
	}
	return lag
}

func maxTime(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
