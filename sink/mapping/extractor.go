package mapping

import (
	"errors"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
)

// recordPart is the part of a record that a column's value is extracted from.
type recordPart uint8

const (
	partRowField recordPart = iota
	partKeyField
	partWholeRow
	partWholeKey
	partTopic
	partPartition
	partOffset
	partHeader
	partNone
)

// extractor extracts one column's value from a record.
type extractor struct {
	part       recordPart
	fieldIndex int
	headerName string
	// keyFieldNumber is the 1-based index in the record's key of a field that an old row may lack, or 0.
	keyFieldNumber int
	// convert, if not nil, is applied to the extracted value.
	convert func(envelope.Value) (envelope.Value, *errs.FatalError)
}

// extractValue returns the column's unconverted value. image is the record's old or new row.
func (e *extractor) extractValue(record *envelope.Record, image envelope.Value) envelope.Value {
	switch e.part {
	case partRowField:
		value := getItem(image, e.fieldIndex)
		if value.IsUnknown() && e.keyFieldNumber > 0 {
			return getItem(record.Key, e.keyFieldNumber-1)
		}
		return value
	case partKeyField:
		return getItem(record.Key, e.fieldIndex)
	case partWholeRow:
		return image
	case partWholeKey:
		return record.Key
	case partTopic:
		return envelope.StringValue(record.Coordinates.Topic)
	case partPartition:
		return envelope.IntValue(int64(record.Coordinates.Partition))
	case partOffset:
		return envelope.IntValue(int64(record.Coordinates.Offset))
	case partHeader:
		for _, header := range slices.Backward(record.Headers) {
			if header.Key == e.headerName && header.Value != nil && utf8.Valid(header.Value) {
				return envelope.BytesValue(header.Value)
			}
		}
	case partNone:
		if e.keyFieldNumber > 0 {
			return getItem(record.Key, e.keyFieldNumber-1)
		}
	}
	return envelope.Null()
}

// compileOldExtractors adapts extractors to the old row, whose fields may differ in a schemaless envelope.
func compileOldExtractors(extractors []extractor, newRow, oldRow, key *envelope.Schema) []extractor {
	oldExtractors := slices.Clone(extractors)
	for index := range oldExtractors {
		old := &oldExtractors[index]
		if old.part != partRowField {
			continue
		}
		name := newRow.Fields[old.fieldIndex].Name
		old.fieldIndex = oldRow.FieldIndex(name)
		if old.fieldIndex < 0 {
			old.part = partNone
		}
		old.keyFieldNumber = key.FieldIndex(name) + 1
	}
	return oldExtractors
}

// compileConversion applies cfg.EpochFields, cfg.Zone and cfg.ReplaceNull to the field's schema and extractor.
func (f *field) compileConversion(cfg *Config) {
	original := f.column.Schema
	isIntOrText := original.Kind == envelope.Int || original.Kind == envelope.Text
	isEpoch := isIntOrText && slices.Contains(cfg.EpochFields, f.column.Name)
	isConnectTimestamp := original.Name == envelope.NameConnectTimestamp && original.Zone == ""
	// A key is not converted: in local time, two keys of a repeated hour would be equal.
	isLocal := cfg.Zone != nil && !f.column.IsKey && (isEpoch || isConnectTimestamp)
	replacesNull := cfg.ReplaceNull && original.Default.HasData()
	if !isEpoch && !isLocal && !replacesNull {
		return
	}
	if isEpoch || isLocal {
		f.column.Schema = &envelope.Schema{
			Kind: envelope.Timestamp, Type: envelope.TypeInt64, Optional: original.Optional,
		}
	}
	if isLocal {
		f.column.Schema.Zone = cfg.Zone.Name()
	}
	f.extractor.convert = func(value envelope.Value) (envelope.Value, *errs.FatalError) {
		if replacesNull && value.IsNull() {
			value = original.Default
		}
		if isEpoch && value.HasData() {
			var fatal *errs.FatalError
			value, fatal = parseEpoch(value, original.Kind, cfg.EpochsPerSecond)
			if fatal != nil {
				return value, fatal
			}
		}
		if isLocal && value.HasData() && !value.IsInfinite() {
			err := cfg.Zone.CheckInstant(value.Int())
			if fatal, isFatal := errors.AsType[*errs.FatalError](err); isFatal {
				return value, fatal
			}
			value = envelope.TimeValue(value.Int(), value.Nanos(), cfg.Zone.Offset(value.Int()))
		}
		return value, nil
	}
}

func parseEpoch(value envelope.Value, kind envelope.Kind, unitsPerSecond int64) (envelope.Value, *errs.FatalError) {
	count := value.Int()
	if kind == envelope.Text {
		var err error
		count, err = strconv.ParseInt(string(value.Bytes()), 10, 64)
		if err != nil {
			return value, errs.SinkEpochInvalid.Errorf("the value is not an integer Unix time").
				WithRemedy("remove the field from timestamp.fields.list")
		}
	}
	return envelope.EpochValue(count, unitsPerSecond), nil
}
