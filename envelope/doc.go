// Package envelope is the record model that every stage of walclock shares: values, schemas, records and batches.
//
// A [Record] is one change, or any other Kafka record, as typed values. Its [RecordSchema] defines their types. Schemas
// are immutable and compared by pointer, so each stage compiles a plan once for each schema and does no lookup by name
// for a row.
//
// Values keep the source's full precision, independent of Debezium's encoding: a numeric is its digits, and a timestamp
// is an instant with a display offset. Encoding derives Debezium's representation, and walclock's headers carry what
// that representation loses.
//
// Records move from a [Source] to a destination in batches; [Batch] defines the ownership of their memory.
package envelope
