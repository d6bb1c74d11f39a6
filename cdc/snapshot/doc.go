// Package snapshot schedules and reads table snapshots, and reads tables for `verify` and `preview`.
//
// The [Scheduler] records which tables need a snapshot. The [Coordinator] groups them into a run, which reads them
// under one exported snapshot. Workers read a table in chunks of pages, and a sequencer passes their row batches to the
// event loop in page order, so that one page number records a table's progress.
//
// Only the event loop's goroutine may use a Scheduler or a Coordinator. Workers never access a table's state.
package snapshot
