package questdb

import (
	"encoding/json"
	"encoding/json/jsontext"
	"errors"
	"io"
	"strconv"
)

// replyReader decodes the JSON response of QuestDB's /exec endpoint as a stream.
type replyReader struct {
	decoder *jsontext.Decoder
	yield   func(row [][]byte) error
	// row holds slices of rowText. Both are reused for each row.
	row     [][]byte
	rowText []byte

	hasDataset bool
	// resultErr is the error in the response, or the error that yield returned.
	resultErr error
}

// readReply calls yield with the text of each row of a query response. A NULL is nil.
func readReply(reply io.Reader, yield func([][]byte) error) error {
	r := replyReader{
		decoder: jsontext.NewDecoder(reply, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)),
		yield:   yield,
		rowText: make([]byte, 0, 1024),
	}
	err := r.readComposite(jsontext.KindBeginObject, jsontext.KindEndObject, r.readMember)
	if r.resultErr == nil && (err != nil || !r.hasDataset) {
		return errors.New(
			"QuestDB's response is truncated, possibly by a value larger than its http.send.buffer.size: see its log")
	}
	return r.resultErr
}

// readComposite reads the delimiters of an object or array, and calls readItem for each member or element.
func (r *replyReader) readComposite(begin, end jsontext.Kind, readItem func() error) error {
	token, err := r.decoder.ReadToken()
	if err == nil && token.Kind() != begin {
		return errors.New("expected " + begin.String())
	}
	for err == nil && r.decoder.PeekKind() != end {
		err = readItem()
	}
	if err == nil {
		_, err = r.decoder.ReadToken()
	}
	return err
}

func (r *replyReader) readMember() error {
	name, err := r.decoder.ReadToken()
	if err != nil {
		return err
	}
	switch name.String() {
	case "error":
		message, err := r.decoder.ReadToken()
		if err == nil {
			r.resultErr = &serverError{message.String()}
		}
		return err
	case "dataset":
		r.hasDataset = true
		return r.readComposite(jsontext.KindBeginArray, jsontext.KindEndArray, r.readRow)
	default:
		return r.decoder.SkipValue()
	}
}

func (r *replyReader) readRow() error {
	r.row = r.row[:0]
	r.rowText = r.rowText[:0]
	if err := r.readComposite(jsontext.KindBeginArray, jsontext.KindEndArray, r.readCell); err != nil {
		return err
	}
	r.resultErr = r.yield(r.row)
	return r.resultErr
}

func (r *replyReader) readCell() error {
	value, err := r.decoder.ReadValue()
	if err != nil {
		return err
	}
	start := len(r.rowText)
	switch value.Kind() {
	case jsontext.KindNull:
		r.row = append(r.row, nil)
		return nil
	case jsontext.KindString:
		// ReadValue has validated the syntax, so the only possible error is invalid UTF-8, which becomes U+FFFD.
		r.rowText, _ = jsontext.AppendUnquote(r.rowText, value)
	default:
		r.rowText = append(r.rowText, value...)
	}
	r.row = append(r.row, r.rowText[start:])
	return nil
}

// cell is a value of a result, as text.
type cell struct {
	text   string
	isNull bool
}

func (c *cell) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, &c.text)
	}
	c.isNull = string(data) == "null"
	if !c.isNull {
		c.text = string(data)
	}
	return nil
}

func (c cell) parseInt() int64 {
	n, _ := strconv.ParseInt(c.text, 10, 64)
	return n
}

func (c cell) isTrue() bool { return c.text == "true" }
