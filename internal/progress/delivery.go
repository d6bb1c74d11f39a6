package progress

import (
	"maps"
	"slices"
	"time"

	"github.com/walclock/walclock/envelope"
)

// deliveryState tracks batches from their delivery until they are durable.
type deliveryState struct {
	// inFlight holds the batches that are delivered and not yet durable, oldest first.
	inFlight []*inFlightBatch
	// checkpoint is the durable checkpoint, or nil before the source has first run.
	checkpoint envelope.Checkpoint
	// durableLSN is the LSN below which every change is durable.
	durableLSN envelope.LSN
	// advancedAt is the time of the last progress of any kind.
	advancedAt time.Time
	// lastDurableAt is when a change last became durable. lastCommitMicros is its commit time by the source's clock.
	lastDurableAt    time.Time
	lastCommitMicros int64
}

// inFlightBatch is a batch that is delivered and not yet durable.
type inFlightBatch struct {
	deliveredAt time.Time
	// firstCommitMicros and lastCommitMicros are Unix commit times of its changes, or 0. Snapshot rows have none.
	firstCommitMicros int64
	lastCommitMicros  int64
	// deliveredLSN becomes deliveryState.durableLSN once the batch is durable. It may be 0.
	deliveredLSN envelope.LSN
	counts       []schemaCount
	snapshots    []envelope.SnapshotProgress
	checkpoint   envelope.Checkpoint
}

// startRun discards the batches of the previous run, which the source will deliver again.
func (d *deliveryState) startRun(from envelope.Checkpoint, now time.Time) {
	d.advancedAt = now
	d.inFlight = nil
	d.checkpoint = envelope.Checkpoint{}
	maps.Copy(d.checkpoint, from)
}

// releaseAssignment discards the state of partitions that another process may now read.
func (d *deliveryState) releaseAssignment() {
	d.inFlight = nil
	d.checkpoint = nil
}

func (d *deliveryState) addBatch(batch *inFlightBatch, now time.Time) {
	batch.deliveredAt = now
	d.inFlight = append(d.inFlight, batch)
}

func (d *deliveryState) markDurable(batch *inFlightBatch, now time.Time) {
	d.advancedAt = now
	if batch.lastCommitMicros != 0 {
		d.lastDurableAt = now
		d.lastCommitMicros = batch.lastCommitMicros
	}
	index := slices.Index(d.inFlight, batch)
	if index < 0 {
		return // the batch belongs to an earlier run
	}
	d.inFlight = slices.Delete(d.inFlight, 0, index+1)
	d.durableLSN = max(d.durableLSN, batch.deliveredLSN)
	maps.Copy(d.checkpoint, batch.checkpoint)
}

func (d *deliveryState) setDeliveredLSN(lsn envelope.LSN, now time.Time) {
	if len(d.inFlight) > 0 {
		d.inFlight[len(d.inFlight)-1].deliveredLSN = lsn
	} else if lsn != d.durableLSN {
		d.advancedAt = now
		d.durableLSN = lsn
	}
}

// computeLag returns the age of the oldest in-flight change. clockSkew is the source's clock minus the local one.
func (d *deliveryState) computeLag(now time.Time, clockSkew time.Duration) time.Duration {
	for _, batch := range d.inFlight {
		if batch.firstCommitMicros != 0 {
			return now.Add(clockSkew).Sub(time.UnixMicro(batch.firstCommitMicros))
		}
	}
	if now.Sub(d.lastDurableAt) < measureInterval { // between two batches
		return d.lastDurableAt.Add(clockSkew).Sub(time.UnixMicro(d.lastCommitMicros))
	}
	return 0
}
