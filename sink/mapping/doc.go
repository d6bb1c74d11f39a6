// Package mapping turns records into rows. It does no I/O.
//
// A plan is compiled once for each record schema: it selects the table name, the key, the columns and the write
// strategy. A [Mapper] applies plans to records, and appends the rows to a [Buffer].
//
// Invariants:
//   - A row owns its bytes, which are valid until its buffer is reset.
//   - Mapping a record allocates nothing once its plan is compiled and the buffer has grown.
//   - A record that cannot be mapped adds no row.
package mapping
