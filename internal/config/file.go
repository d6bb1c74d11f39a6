package config

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/walclock/walclock/internal/errs"
)

// The limits of a config file.
const (
	MaxFileBytes = 1 << 20
	// MaxKeys bounds the keys of the worker or of one connector, and maxSections the connectors.
	MaxKeys, maxSections = 2000, 1000
	maxNesting           = 8
)

var errTooManyKeys = fmt.Errorf("there are more than %d keys for one connector, or more than %d connectors", MaxKeys,
	maxSections)

// Section is the keys of the worker or of one connector.
type Section struct {
	Origin string // for messages
	Values map[string]string
	// IsRemote is true for a connector that came over the network. It may use the host's files and environment, and the
	// worker's credentials, only as far as the worker's file allows.
	IsRemote bool
}

// ReadSections reads a .properties file, a connector as Connect's REST API takes it (.json), or YAML with a worker
// map and a connectors list.
func ReadSections(path string, findSeparators ListSeparatorFinder) ([]Section, error) {
	text, err := readText(path)
	if err != nil {
		return nil, errs.ConfigFileUnreadable.Errorf("%w", err)
	}
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, errs.ConfigFileUnreadable.Errorf("%s is empty", path)
	}
	var all []map[string]string
	switch strings.ToLower(filepath.Ext(path)) {
	case ".json":
		all, err = ParseJSON(text, findSeparators)
	case ".yaml", ".yml":
		all, err = ParseYAML(text)
	default:
		all, err = ParseProperties(text, findSeparators)
	}
	if err != nil {
		return nil, errs.ConfigSyntax.Errorf("%s: %s%s", path, maskSalts(err.Error()), describePasteArtifact(text))
	}
	if len(all) > maxSections ||
		slices.ContainsFunc(all, func(values map[string]string) bool { return len(values) > MaxKeys }) {
		return nil, errs.ConfigSyntax.Errorf("%s: %w", path, errTooManyKeys)
	}
	sections := make([]Section, len(all))
	for i, values := range all {
		sections[i] = Section{Origin: path, Values: TrimValues(values)}
	}
	return sections, nil
}

// TrimValues drops the spaces around keys and values, and the quotes around keys.
func TrimValues(given map[string]string) map[string]string {
	values := make(map[string]string, len(given))
	for key, value := range given {
		values[Unquote(key)] = strings.TrimSpace(value)
	}
	return values
}

// describePasteArtifact names an artifact of pasting from a web page, which a parser's own message does not.
func describePasteArtifact(text []byte) string {
	for _, artifact := range []struct{ text, name string }{
		{"```", "a Markdown fence"}, {"\u00a0", "a no-break space"}, {"\u201c", "a curly quote"},
	} {
		if before, _, found := bytes.Cut(text, []byte(artifact.text)); found {
			return fmt.Sprintf(" (line %d holds %s)", 1+bytes.Count(before, []byte("\n")), artifact.name)
		}
	}
	return ""
}

func readText(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)),
		MaxFileBytes+1))
	switch {
	case err != nil:
		return nil, err
	case len(text) > MaxFileBytes:
		return nil, fmt.Errorf("%s is larger than %d bytes: is it a config file?", path, MaxFileBytes)
	case !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0:
		return nil, fmt.Errorf("%s is not UTF-8 text: save it as UTF-8", path)
	}
	return text, nil
}

// IsWorker reports whether the section has no connector.class.
func (s Section) IsWorker() bool {
	_, isConnector := s.Values["connector.class"]
	return !isConnector
}
