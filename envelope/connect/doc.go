// Package connect maps schemas and values to and from the types of Kafka Connect and Debezium. A conversion that loses
// information reports that it is inexact, so that the encoder adds a field override.
package connect
