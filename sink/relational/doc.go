// Package relational implements the interfaces of package driver for SQL databases with transactions. A [Dialect]
// supplies the SQL syntax that differs between them, and a [Conn] supplies the catalog queries and bulk writes.
//
// Invariants:
//   - All components of a session share one connection and one transaction, in which the rows, the table metadata and
//     the checkpoint commit together.
//   - Every commit first locks the session's rows in walclock_owners, so a fenced session commits nothing.
//   - DDL that commits implicitly never runs in a transaction that has written rows.
//   - A row that the source did not delete is archived before it is removed.
//   - A value that its column would round or truncate is rejected before it is sent.
package relational
