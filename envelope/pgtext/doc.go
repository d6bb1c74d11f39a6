// Package pgtext parses and formats PostgreSQL's text forms of values. Parsing a formatted value returns an equal
// value.
//
// The parsers are hand-written because they run for each column of each row and must not allocate.
// TestPostgresText_RoundTripInEveryMode in itest/parity compares them with PostgreSQL.
package pgtext
