// Package sink applies records to a database.
//
// [Apply] runs two goroutines. In the source's goroutine, the collector maps records to rows (package mapping) and
// passes them on in write batches, through a double buffer. The writer takes one batch at a time: it makes the tables
// fit the rows (package schema), compacts the rows to their net effect, and passes that to the database (package
// driver). Truncates and the beginning and end of a snapshot are control events between the rows.
//
// Invariants:
//   - The result equals that of applying the records one at a time. If a compacted write fails because of a row, it is
//     bisected down to single records, so only a record that fails on its own is rejected.
//   - The checkpoint is committed with the rows that precede it, and only where a source transaction ends.
//   - No transaction is open while the source has nothing to deliver, except inside a split source transaction.
package sink
