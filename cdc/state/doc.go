// Package state defines the stored checkpoint of the WAL source, and every transition of it. It performs no I/O.
//
// The checkpoint has one entry for the [WALCheckpoint] and one for each [Table]. The [Tracker] advances the former,
// and the [Registry] holds the latter. A table's [Phase] is derived from its stored fields.
//
// Invariants:
//   - The slot may be confirmed only up to [WALCheckpoint.OldestRequiredLSN] of a durable checkpoint.
//   - The rows of a snapshot at LSN L are delivered after the table's commits below L, and before those from L on.
//   - The JSON of these types is a stored format, version 1.
package state
