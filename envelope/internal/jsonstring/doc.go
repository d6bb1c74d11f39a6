// Package jsonstring escapes JSON strings as Jackson does, and unescapes them into an arena.
package jsonstring
