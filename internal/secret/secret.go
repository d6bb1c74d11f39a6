// Package secret masks passwords, tokens and the values of config providers in the process's output.
//
// walclock's own messages never contain a secret. This package is a second safeguard, for the messages of servers and
// libraries.
package secret

import (
	"cmp"
	"encoding/json"
	"io"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Redacted represents a secret.
const Redacted = "********"

// maxValues bounds the memory of rotated tokens. The least recently registered value is evicted.
const maxValues, maxValueBytes = 1024, 16 << 10

// isCommonText matches text that messages contain anyway, such as 5432 or postgres. Masking it would reveal the secret.
var isCommonText = regexp.MustCompile(`^(?:.{0,3}|[a-z]{0,10}|\d{0,5})$`).MatchString

var registry struct {
	sync.Mutex
	values   []string
	replacer *strings.Replacer // nil when values have changed
}

// Register adds value to the secrets that [Mask] replaces.
func Register(value string) {
	if isCommonText(value) || value == Redacted || len(value) > maxValueBytes {
		return
	}
	registry.Lock()
	defer registry.Unlock()
	if i := slices.Index(registry.values, value); i >= 0 {
		registry.values = append(slices.Delete(registry.values, i, i+1), value)
		return
	}
	registry.values = append(registry.values[max(0, len(registry.values)+1-maxValues):], value)
	registry.replacer = nil
}

// Mask returns text with each registered secret replaced by [Redacted].
func Mask(text string) string {
	registry.Lock()
	if registry.replacer == nil {
		registry.replacer = NewReplacer(registry.values)
	}
	replacer := registry.replacer
	registry.Unlock()
	return replacer.Replace(text)
}

// NewReplacer masks the values, also as they look once quoted or put in a URL.
func NewReplacer(values []string) *strings.Replacer {
	var encodings []string
	for _, value := range values {
		encodings = append(encodings, value, url.QueryEscape(value), url.PathEscape(value))
		encoded, _ := json.Marshal(value) // a string always has an encoding
		quoted := strconv.Quote(value)
		quoted = quoted[1 : len(quoted)-1]
		doubleQuoted := strconv.Quote(quoted) // a message with %q, in a JSON log
		encodings = append(encodings, string(encoded[1:len(encoded)-1]), quoted, doubleQuoted[1:len(doubleQuoted)-1])
	}
	// Sort the longest first, or a secret whose prefix is another secret would be only partly masked.
	slices.SortFunc(encodings, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	var pairs []string
	for _, encoding := range slices.Compact(encodings) {
		if encoding != "" {
			pairs = append(pairs, encoding, Redacted)
		}
	}
	return strings.NewReplacer(pairs...)
}

// NewWriter masks what is written to w. Each write must be a whole message.
func NewWriter(w io.Writer) io.Writer { return writer{w} }

type writer struct{ out io.Writer }

func (w writer) Write(p []byte) (int, error) {
	if _, err := io.WriteString(w.out, Mask(string(p))); err != nil {
		return 0, err
	}
	return len(p), nil
}
