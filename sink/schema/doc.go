// Package schema creates target tables and evolves them with their source tables.
//
// The [Catalog] caches table descriptions. Its [MappingStore] records which source table is written to which target
// table, and which column holds each field. The [Binder] makes a table fit a row schema and compiles the write, the
// [Eraser] erases newly protected columns, and the [DropDetector] notices tables that were dropped in the target.
//
// Invariants:
//   - A table mapping is stored as durably as the rows and the DDL that it describes, so an interrupted alteration is
//     neither lost nor repeated.
//   - Only a change at the source alters a column. A column is never narrowed, and a dropped column keeps its values.
//   - Two source tables share a target table only if the configuration specifies it.
//   - All types are used by one goroutine at a time.
package schema
