// Package smt implements the single message transforms of Kafka Connect and Debezium that change keys and values.
package smt
