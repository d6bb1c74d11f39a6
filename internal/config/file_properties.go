package config

import (
	"bytes"
	"regexp"

	"github.com/magiconair/properties"
)

var (
	// propertiesEntry matches a comment line, or else an entry with its continuation lines, as key and remainder.
	// The key may contain ${PROVIDER:NAME}, whose colon would end it in Java.
	propertiesEntry = regexp.MustCompile(
		`[#!][^\r\n]*|((?:\$\{[^}=\r\n]*\}|\\(?s:.)|[^\s=:\\])*)((?:\\(?s:.)|[^\\\r\n])*)`)
	escapeOrDelimiter = regexp.MustCompile(`\\(?s:.)|[: \t]`)
)

// ParseProperties parses a Java properties file, which holds one section.
func ParseProperties(text []byte, findSeparators ListSeparatorFinder) ([]map[string]string, error) {
	assignments, err := decodeProperties(text)
	if err != nil {
		return nil, err
	}
	values, err := collectAssignments(assignments, findSeparators)
	return []map[string]string{values}, err
}

// decodeProperties returns a file's entries in order, including those with repeated keys.
func decodeProperties(text []byte) ([]Assignment, error) {
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	// The parser ends a continued line at the LF of a CRLF.
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	// The whole file gives errors with line numbers. It hides repeated keys, so each entry is then parsed alone.
	if _, err := loader.LoadBytes(text); err != nil {
		return nil, err
	}
	var assignments []Assignment
	for {
		text = bytes.TrimLeft(text, " \t\f\r\n")
		entry := propertiesEntry.FindSubmatch(text)
		if len(entry[0]) == 0 {
			break
		}
		text = text[len(entry[0]):]
		key := escapeOrDelimiter.ReplaceAllFunc(entry[1], escapeDelimiter)
		parsed, err := loader.LoadBytes(append(key, entry[2]...))
		if err != nil {
			return nil, err
		}
		for key, value := range parsed.Map() {
			assignments = append(assignments, Assignment{key, value})
		}
	}
	return assignments, nil
}

func escapeDelimiter(match []byte) []byte {
	if match[0] == '\\' {
		return match
	}
	return []byte{'\\', match[0]}
}
