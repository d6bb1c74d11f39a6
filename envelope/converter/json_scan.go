package converter

import (
	"strconv"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/internal/jsonstring"
	"github.com/walclock/walclock/envelope/pgtext"
	"github.com/walclock/walclock/internal/errs"
)

// jsonScanner reads JSON tokens in place: a string without escapes borrows from data. After the first error it stays
// at the end of data and returns zero values.
//
// It is hand-written so that [jsonReader.readStruct] can match a precompiled `,"name":` in one comparison.
// BenchmarkReadJSON compares it with [encoding/json/jsontext.Decoder].
type jsonScanner struct {
	data     []byte
	offset   int
	arena    *envelope.Arena
	firstErr *errs.FatalError
}

func (s *jsonScanner) fail(fatal *errs.FatalError) {
	if s.firstErr == nil {
		s.firstErr = fatal
	}
	s.offset = len(s.data)
}

func (s *jsonScanner) failExpecting(description string) {
	if s.firstErr == nil {
		s.fail(errs.RecordMalformed.Errorf("%s was expected at byte %d of the JSON", description, s.offset))
	}
}

func (s *jsonScanner) err() error {
	if s.firstErr == nil {
		return nil
	}
	return s.firstErr
}

// peek returns the next byte that is not white space, or 0 at the end.
func (s *jsonScanner) peek() byte {
	for ; s.offset < len(s.data); s.offset++ {
		if c := s.data[s.offset]; c > ' ' || c != ' ' && c != '\n' && c != '\t' && c != '\r' {
			return c
		}
	}
	return 0
}

// acceptText skips text if it comes next, with no white space before it.
func (s *jsonScanner) acceptText(text string) bool {
	if end := s.offset + len(text); end <= len(s.data) && string(s.data[s.offset:end]) == text {
		s.offset = end
		return true
	}
	return false
}

func (s *jsonScanner) accept(c byte) bool {
	if s.peek() == c {
		s.offset++
		return true
	}
	return false
}

func (s *jsonScanner) expect(c byte) {
	if !s.accept(c) {
		s.failExpecting(strconv.QuoteRune(rune(c)))
	}
}

func (s *jsonScanner) finish() error {
	s.peek()
	if s.offset < len(s.data) {
		s.failExpecting("the end")
	}
	return s.err()
}

// nextItem reports whether an array or object has an item at index, and skips the brackets and commas.
func (s *jsonScanner) nextItem(index int, open, end byte) bool {
	if index == 0 {
		s.expect(open)
	}
	if s.accept(end) {
		return false
	}
	if index > 0 {
		s.expect(',')
	}
	return s.firstErr == nil
}

// scanName reads a member's name and its colon.
func (s *jsonScanner) scanName() []byte {
	name := s.scanString()
	s.expect(':')
	return name
}

func (s *jsonScanner) scanBool() bool {
	if s.acceptText("true") {
		return true
	}
	if !s.acceptText("false") {
		s.failExpecting("a boolean")
	}
	return false
}

// scanNumber returns the text of a number, and whether it has neither a fraction nor an exponent.
func (s *jsonScanner) scanNumber() (text []byte, isInteger bool) {
	start := s.offset
	s.acceptText("-")
	isInteger = true
	s.scanDigits()
	if s.acceptText(".") {
		isInteger = false
		s.scanDigits()
	}
	if s.acceptText("e") || s.acceptText("E") {
		isInteger = false
		_ = s.acceptText("+") || s.acceptText("-")
		s.scanDigits()
	}
	if s.firstErr != nil {
		return []byte("0"), true
	}
	return s.data[start:s.offset], isInteger
}

func (s *jsonScanner) scanDigits() {
	end := s.offset
	for end < len(s.data) && pgtext.IsDigit(s.data[end]) {
		end++
	}
	if end == s.offset {
		s.failExpecting("a number")
		return
	}
	s.offset = end
}

func (s *jsonScanner) scanString() []byte {
	if !s.accept('"') {
		s.failExpecting("a string")
		return nil
	}
	rest := s.data[s.offset:]
	n := jsonstring.CountPlainPrefix(rest)
	if n < len(rest) && rest[n] == '"' {
		s.offset += n + 1
		return rest[:n]
	}
	text, length := jsonstring.Unquote(s.data[s.offset-1:], n, s.arena)
	if length == 0 {
		s.failExpecting("a well-formed UTF-8 string")
		return nil
	}
	s.offset += length - 1
	return text
}

// skipValue skips one value, and returns its text.
func (s *jsonScanner) skipValue(depth int) []byte {
	c := s.peek()
	start := s.offset
	switch {
	case depth > 3*envelope.MaxDepth: // a schema's text takes two levels for each struct
		s.fail(envelope.NewDepthError())
	case c == '{':
		for i := 0; s.nextItem(i, '{', '}'); i++ {
			s.scanName()
			s.skipValue(depth + 1)
		}
	case c == '[':
		for i := 0; s.nextItem(i, '[', ']'); i++ {
			s.skipValue(depth + 1)
		}
	case c == '"':
		s.scanString()
	case c == '-' || pgtext.IsDigit(c):
		s.scanNumber()
	case !s.acceptText("null") && !s.acceptText("true") && !s.acceptText("false"):
		s.failExpecting("a value")
	}
	return s.data[start:s.offset]
}
