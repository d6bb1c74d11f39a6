// Package event converts pgoutput tuples and snapshot rows to Debezium envelopes.
//
// A [Compiler] makes a [Plan] once for each table schema. The event loop collects undecoded [Event] values in a
// [Queue], and an [Emitter] decodes them while the destination iterates over the batch. A record is valid only until
// the next one is yielded, and a row causes no allocation.
package event
