// Package pgoutput implements PostgreSQL's streaming replication protocol and version 1 of the pgoutput format.
// No other package has byte offsets into either.
//
// A [Stream] owns the replication connection and queues undecoded frames. The parsers for frames, transactions and
// tuples are hand-written because pglogrepl allocates for each row; BenchmarkScanner_StreamedRow and
// TestScanner_RowsDoNotAllocate in package cdc measure them. Parsed values borrow from the frames.
package pgoutput
