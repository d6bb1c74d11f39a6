package transform

import (
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/converter"
)

// HeaderAdder copies fields of a record's value into its headers, as text.
type HeaderAdder struct {
	arena   *envelope.Arena
	sources []headerSource
	// headers and text are buffers that each record reuses.
	headers []envelope.Header
	text    []byte
}

type headerSource struct {
	name   string
	path   FieldPath
	format func(dst []byte, v envelope.Value, a *envelope.Arena) []byte
}

// NewHeaderAdder returns an adder with no fields.
func NewHeaderAdder(run *Run) *HeaderAdder { return &HeaderAdder{arena: &run.Arena} }

// AddField registers the field at path, whose schema is s, as the header name.
func (h *HeaderAdder) AddField(name string, path FieldPath, s *envelope.Schema) error {
	format, err := converter.NewHeaderFormatter(s)
	h.sources = append(h.sources, headerSource{name: name, path: path, format: format})
	return err
}

// AppendHeader adds header to r, without changing the slice that r had.
func (h *HeaderAdder) AppendHeader(r *envelope.Record, header envelope.Header) {
	h.headers = append(append(h.headers[:0], r.Headers...), header)
	r.Headers = h.headers
}

// Apply adds the header of each registered field to r.
func (h *HeaderAdder) Apply(r *envelope.Record) {
	if h.sources == nil {
		return
	}
	h.headers = append(h.headers[:0], r.Headers...)
	for _, source := range h.sources {
		header := envelope.Header{Key: source.name}
		if v := source.path.Get(r.Value); v.HasData() {
			h.text = source.format(h.text[:0], v, h.arena)
			header.Value = h.arena.Copy(h.text)
		}
		h.headers = append(h.headers, header)
	}
	r.Headers = h.headers
}
