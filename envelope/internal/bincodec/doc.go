// Package bincodec is the binary encoding of schemas, values and field overrides in walclock's headers. The encoding is
// part of header format version 1. Readers accept arbitrary bytes, and report invalid input through [Reader.Failed].
package bincodec
