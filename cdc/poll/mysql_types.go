package poll

import (
	"bytes"
	"database/sql/driver"
	"math"
	"strconv"
	"time"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/pgtext"
	"github.com/walclock/walclock/internal/errs"
)

type mysqlRows interface {
	driver.RowsColumnTypeDatabaseTypeName
	driver.RowsColumnTypeNullable
	driver.RowsColumnTypePrecisionScale
}

// mysqlReader converts a non-NULL value to its column's kind. The result borrows from value and a.
type mysqlReader func(value driver.Value, a *envelope.Arena) (envelope.Value, error)

// unsigned64 is the origin of the integers that may not fit an int64.
var unsigned64 = envelope.Origin{Type: "numeric", Size: 20}

var mysqlIntegers = map[string]column{
	"TINYINT":            {integerType: envelope.TypeInt8, origin: newOrigin("int2")},
	"UNSIGNED TINYINT":   {integerType: envelope.TypeInt16, origin: newOrigin("int2")},
	"SMALLINT":           {integerType: envelope.TypeInt16, origin: newOrigin("int2")},
	"UNSIGNED SMALLINT":  {integerType: envelope.TypeInt32, origin: newOrigin("int4")},
	"MEDIUMINT":          {integerType: envelope.TypeInt32, origin: newOrigin("int4")},
	"UNSIGNED MEDIUMINT": {integerType: envelope.TypeInt64, origin: newOrigin("int8")},
	"INT":                {integerType: envelope.TypeInt32, origin: newOrigin("int4")},
	"UNSIGNED INT":       {integerType: envelope.TypeInt64, origin: newOrigin("int8")},
	"BIGINT":             {integerType: envelope.TypeInt64, origin: newOrigin("int8")},
	"UNSIGNED BIGINT":    {integerType: envelope.TypeInt64, origin: unsigned64},
}

// describeColumn returns the type of a result's column. declared is its type in its table, where that is known.
func (s *mysqlSession) describeColumn(rows mysqlRows, i int, declared string) (column, mysqlReader) {
	precision, scale, _ := rows.ColumnTypePrecisionScale(i)
	name := rows.ColumnTypeDatabaseTypeName(i)
	c, reader := mapMySQLType(name, int(precision), int(scale), declared)
	c.isNullable, _ = rows.ColumnTypeNullable(i)
	if s.zeroDatesAsNull && (c.origin.Type == "date" || c.isTimestamp()) {
		c.isNullable = true
		reader = withZeroDateAsNull(reader)
	}
	return c, reader
}

func mapMySQLType(name string, precision, scale int, declared string) (column, mysqlReader) {
	if c, ok := mysqlIntegers[name]; ok {
		return c, readInteger
	}
	temporal := func(origin string) column { return column{origin: envelope.Origin{Type: origin, Size: min(scale, 6)}} }
	switch name {
	case "BIT":
		if len(declared) == len("bit(1)") && declared < "bit(8)" {
			return mysqlIntegers["TINYINT"], readBits
		}
		return mysqlIntegers["UNSIGNED BIGINT"], readBits
	case "FLOAT":
		return column{origin: newOrigin("float4")}, readFloat
	case "DOUBLE":
		return column{origin: newOrigin("float8")}, readFloat
	case "DECIMAL":
		return column{origin: envelope.Origin{Type: "numeric", Size: precision, Scale: scale}}, readDecimal
	case "YEAR":
		return column{origin: newOrigin("date")}, readYear
	case "DATE":
		return column{origin: newOrigin("date")}, newTextReader(envelope.Date, newZeroDateError)
	case "DATETIME":
		return temporal("timestamp"), newTextReader(envelope.Timestamp, newZeroDateError)
	case "TIMESTAMP":
		// the session's time zone is UTC
		return temporal("timestamptz"), newTextReader(envelope.Timestamp, newZeroDateError)
	case "TIME":
		return temporal("time"), newTextReader(envelope.Time, newTimeRangeError)
	case "JSON":
		return column{origin: newOrigin("json")}, newTextReader(envelope.Text, nil)
	case "BINARY", "VARBINARY", "TINYBLOB", "BLOB", "MEDIUMBLOB", "LONGBLOB", "GEOMETRY", "VECTOR":
		return column{origin: newOrigin("bytea")}, readBytes
	default:
		return column{origin: newOrigin("text")}, newTextReader(envelope.Text, nil)
	}
}

// newTextReader parses the text format that MySQL shares with PostgreSQL. newError, unless nil, replaces a parse error.
func newTextReader(kind envelope.Kind, newError func() error) mysqlReader {
	parse := pgtext.NewParser(&envelope.Schema{Kind: kind})
	return func(value driver.Value, a *envelope.Arena) (envelope.Value, error) {
		v, err := parse(value.([]byte), a)
		if err != nil && newError != nil {
			err = newError()
		}
		return v, err
	}
}

func newZeroDateError() error {
	return errs.PollInvalidDate.Errorf("a value is a zero date, such as 0000-00-00, or another invalid date").
		WithRemedy("correct the value, or add zeroDateTimeBehavior=convertToNull to connection.url to read " +
			"0000-00-00 as NULL")
}

func newTimeRangeError() error {
	return errs.PollTimeOutOfRange.Errorf(
		"a TIME value is negative or above 24 hours, and Kafka Connect's Time is a time of day").
		WithRemedy("read the column through a query or a view, with CAST(... AS CHAR) or TIME_TO_SEC")
}

func withZeroDateAsNull(read mysqlReader) mysqlReader {
	return func(value driver.Value, a *envelope.Arena) (envelope.Value, error) {
		if text, _ := value.([]byte); bytes.HasPrefix(text, []byte("0000-00-00")) || value == int64(0) {
			return envelope.Null(), nil
		}
		return read(value, a)
	}
}

func readInteger(value driver.Value, a *envelope.Arena) (envelope.Value, error) {
	if n, fits := value.(int64); fits {
		return envelope.IntValue(n), nil
	}
	return readBytes(value, a)
}

func readBits(value driver.Value, a *envelope.Arena) (envelope.Value, error) {
	var n uint64
	for _, b := range value.([]byte) {
		n = n<<8 | uint64(b)
	}
	if n > math.MaxInt64 {
		return envelope.BytesValue(strconv.AppendUint(a.Bytes(unsigned64.Size)[:0], n, 10)), nil
	}
	return envelope.IntValue(int64(n)), nil
}

func readFloat(value driver.Value, _ *envelope.Arena) (envelope.Value, error) {
	if q, ok := value.(float32); ok {
		return envelope.FloatValue(float64(q)), nil
	}
	return envelope.FloatValue(value.(float64)), nil
}

// readDecimal drops the padding of ZEROFILL.
func readDecimal(value driver.Value, _ *envelope.Arena) (envelope.Value, error) {
	digits := value.([]byte)
	for len(digits) > 1 && digits[0] == '0' && digits[1] != '.' {
		digits = digits[1:]
	}
	return envelope.BytesValue(digits), nil
}

// readYear gives the year's first day, as MySQL's JDBC driver does.
func readYear(value driver.Value, _ *envelope.Arena) (envelope.Value, error) {
	year := value.(int64)
	if year == 0 {
		return envelope.Null(), newZeroDateError()
	}
	return envelope.IntValue(time.Date(int(year), time.January, 1, 0, 0, 0, 0, time.UTC).Unix() / secondsPerDay), nil
}

func readBytes(value driver.Value, _ *envelope.Arena) (envelope.Value, error) {
	return envelope.BytesValue(value.([]byte)), nil
}
