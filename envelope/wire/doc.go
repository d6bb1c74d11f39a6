// Package wire encodes records as Kafka records with walclock's headers, and defines the entries of the commit log.
// Keys and values are Debezium's bytes, and decoding an encoded record returns an equal record. Neither direction
// allocates for a record whose schema is cached.
package wire
