// Package progress tracks each connector's state, row counts and lag, and detects stalls. It shows them as bars on a
// terminal, as log lines, and as a [View] for the admin server.
//
// A row is counted only when its batch is durable. A lag that cannot be measured is unknown, never 0. Counting a row
// takes no allocation, lock or clock read.
package progress
