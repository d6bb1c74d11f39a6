package connect

import "github.com/walclock/walclock/envelope"

// Modes are Debezium's settings for how columns appear on the wire. The zero Modes are its defaults. Each mode's values
// are spelled as in a connector's configuration, so the default may also be given by name.
type Modes struct {
	Time     TimeMode            // time.precision.mode
	Decimal  DecimalMode         // decimal.handling.mode
	Binary   envelope.BinaryMode // binary.handling.mode
	Interval IntervalMode        // interval.handling.mode
	HStore   HStoreMode          // hstore.handling.mode
	// MoneyDigits is money.fraction.digits. Nil means 2.
	MoneyDigits *int
	// UnknownAsBytes is include.unknown.datatypes: the text of a type that Debezium does not map travels as binary.
	UnknownAsBytes bool
	// Placeholder is unavailable.value.placeholder, with a hex: form decoded. Empty means [DefaultPlaceholder].
	Placeholder string
}

// DefaultPlaceholder is what Debezium writes for an unchanged TOAST value.
const DefaultPlaceholder = "__debezium_unavailable_value"

// TimeMode is a value of time.precision.mode.
type TimeMode string

// The time modes, apart from the default.
const (
	TimeAdaptiveMicroseconds TimeMode = "adaptive_time_microseconds"
	TimeMicroseconds         TimeMode = "microseconds"
	TimeNanoseconds          TimeMode = "nanoseconds"
	TimeConnect              TimeMode = "connect"
	TimeISOString            TimeMode = "isostring"
	TimeStructured           TimeMode = "structured"
)

// DecimalMode is a value of decimal.handling.mode.
type DecimalMode string

// The decimal modes, apart from the default.
const (
	DecimalDouble DecimalMode = "double"
	DecimalString DecimalMode = "string"
)

// IntervalMode is a value of interval.handling.mode.
type IntervalMode string

// IntervalString writes an interval as ISO 8601 text, and not as microseconds.
const IntervalString IntervalMode = "string"

// HStoreMode is a value of hstore.handling.mode.
type HStoreMode string

// HStoreMap writes an hstore as a map, and not as JSON.
const HStoreMap HStoreMode = "map"
