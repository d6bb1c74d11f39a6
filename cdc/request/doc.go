// Package request defines how snapshots and checkpoints are requested of a running source: by a signed logical
// decoding message, or by a row in Debezium's signal table. Both reach the source through the WAL.
//
// Any role may call pg_logical_emit_message, so a message counts only if it is signed with the [Key] in the checkpoint.
// An invalid request is logged and skipped: it stays in the slot, so a fatal error would recur at every start.
package request
