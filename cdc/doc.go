// Package cdc captures a PostgreSQL database: it snapshots tables, and streams their changes from the WAL.
//
// A session is one attempt, from start-up to the next error. Its preflight checks every precondition, its
// start-up creates the publication and the slot, and its event loop then composes the subpackages. One goroutine, the
// event loop, owns all state and makes every delivery. Others send it input: the stream reads the replication
// connection, a snapshot run's workers read chunks, and the poller detects catalog changes.
//
// Invariants:
//   - The slot is confirmed only up to a checkpoint that the destination has reported as durable.
//   - The rows of a snapshot at LSN L are delivered after the table's commits below L, and before those from L on.
//     Other tables stream meanwhile. The slot stays at L, and is read again from there for the snapshot's tables.
//   - A change is decoded by the stream's own Relation message, since the catalog may already be newer.
package cdc
