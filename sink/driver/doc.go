// Package driver defines what a target database implements for package sink, and the data that the two exchange.
//
// A [Database] opens a [Session], which has one small interface for each capability. A driver can implement each with
// a type of its own; they share the session's connection and transaction.
//
// Invariants:
//   - A session is used by one goroutine at a time.
//   - Everything written after [StateStore.ClaimCheckpoint], table metadata included, belongs to one transaction until
//     [StateStore.Commit]. A database without transactions makes repeated writes idempotent instead.
//   - After any error other than a [RowError], the only valid call is Session.Close.
//   - The driver names the failed operation in its errors, and the sink does not repeat it.
package driver
