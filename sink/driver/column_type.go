package driver

// TypeClass is a family of SQL column types.
type TypeClass uint8

// The type classes. A value of ClassOther is sent as text, and only the database validates it.
const (
	ClassOther TypeClass = iota
	ClassBoolean
	ClassInteger
	ClassDecimal
	ClassFloat
	ClassText
	ClassBytes
	ClassJSON
	ClassDate
	ClassTime
	ClassTimestamp // without time zone
	ClassInstant
	ClassArray
)

// ColumnType describes the values that a column of a relational table can hold.
type ColumnType struct {
	// SQL is the type as written in a column definition.
	SQL   string
	Class TypeClass
	Elem  *ColumnType // of ClassArray
	// Base is zero in a database without domains.
	Base BaseType

	// Min and Max bound an integer, or in Unix seconds a date, timestamp or instant.
	Min, Max int64
	// IntegerDigits and Scale count the digits before and after the decimal point. In a temporal type, Scale counts the
	// fractional digits of the seconds.
	IntegerDigits, Scale int
	Bits                 int // of ClassFloat
	// MaxChars and MaxBytes limit a value's length. 0 is no limit.
	MaxChars, MaxBytes int
	// IsPadded is true if shorter values are padded to the maximum length.
	IsPadded bool
	// IsFinite is true if the type has neither NaN nor infinity.
	IsFinite bool
	// RoundsNumbers is true for a JSON type that stores numbers in 64 bits.
	RoundsNumbers bool
	// HasInexactCollation is true if different strings may compare as equal.
	HasInexactCollation bool
	// IsImmutable is true if the column's value cannot be updated.
	IsImmutable bool
	// HasOtherMoneyScale is true for money, and arrays of money, if lc_monetary does not have 2 fractional digits.
	HasOtherMoneyScale bool
}

// BaseType is a type with its domains resolved.
type BaseType struct {
	OID uint32
	// Name has no type modifier, because a cast to varchar(5) truncates a value that an assignment rejects.
	Name string
}
