// Package converter implements Kafka Connect's JSON, Avro, String and ByteArray converters, and the schema registry
// client. Writers produce the same bytes as upstream's, which itest/parity checks. Readers accept arbitrary bytes, and
// enforce the limits of package envelope.
package converter
