package regions

import (
	"cmp"
	"math/big"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/pgtext"
)

// NotNullRegion returns the rows in which the column is not NULL.
func NotNullRegion(c envelope.RegionColumn) *envelope.Region {
	return Subtract(envelope.AllRows(), c.NullRegion())
}

// Union returns the rows that are in r or in other.
func Union(r *envelope.Region, other *envelope.Region) *envelope.Region {
	return combineRegions(r, other, func(inFirst, inSecond bool) bool { return inFirst || inSecond })
}

// Intersect returns the rows that are in r and in other.
func Intersect(r *envelope.Region, other *envelope.Region) *envelope.Region {
	return combineRegions(r, other, func(inFirst, inSecond bool) bool { return inFirst && inSecond })
}

// Subtract returns the rows that are in r and not in other.
func Subtract(r *envelope.Region, other *envelope.Region) *envelope.Region {
	return combineRegions(r, other, func(inFirst, inSecond bool) bool { return inFirst && !inSecond })
}

// splitBy returns r as a Region that tests column, whose attnum is not above r's own.
func splitBy(r *envelope.Region, column envelope.RegionColumn) *envelope.Region {
	if r != nil && r.Attnum == column.Attnum {
		return r
	}
	return &envelope.Region{RegionColumn: column, Null: r, Intervals: []*envelope.Region{r}}
}

func combineRegions(first, second *envelope.Region, includes func(inFirst, inSecond bool) bool) *envelope.Region {
	var column envelope.RegionColumn
	switch {
	case first.IsConstant() && second.IsConstant() && includes(first != nil, second != nil):
		return envelope.AllRows()
	case first.IsConstant() && second.IsConstant():
		return nil
	case first.IsConstant() || !second.IsConstant() && second.Attnum < first.Attnum:
		column = second.RegionColumn
	default:
		column = first.RegionColumn
	}
	first = splitBy(first, column)
	second = splitBy(second, column)
	result := &envelope.Region{RegionColumn: column, Null: combineRegions(first.Null, second.Null, includes)}
	result.Intervals = []*envelope.Region{combineRegions(first.Intervals[0], second.Intervals[0], includes)}
	for i, j := 0, 0; i < len(first.Boundaries) || j < len(second.Boundaries); {
		var boundary envelope.Boundary
		order := compareFirstBoundaries(column, first.Boundaries[i:], second.Boundaries[j:])
		if order <= 0 {
			boundary = first.Boundaries[i]
			i++
		}
		if order >= 0 {
			boundary = second.Boundaries[j]
			j++
		}
		interval := combineRegions(first.Intervals[i], second.Intervals[j], includes)
		if !reflect.DeepEqual(interval, result.Intervals[len(result.Boundaries)]) {
			result.Boundaries = append(result.Boundaries, boundary)
			result.Intervals = append(result.Intervals, interval)
		}
	}
	if result.Boundaries == nil && reflect.DeepEqual(result.Null, result.Intervals[0]) {
		return result.Null
	}
	return result
}

// compareFirstBoundaries orders the first elements of two lists. An empty list sorts last.
func compareFirstBoundaries(c envelope.RegionColumn, first, second []envelope.Boundary) int {
	if len(first) == 0 || len(second) == 0 {
		return cmp.Compare(len(second), len(first))
	}
	order := compareValues(c, first[0].Value, second[0].Value)
	switch {
	case order != 0 || first[0].IsAbove == second[0].IsAbove:
		return order
	case first[0].IsAbove:
		return 1
	}
	return -1
}

// ParseValue reads a bound or a stored value. A date or timestamp is returned as a time in UTC.
// ok is false for text that is invalid or has no position in the order, such as NaN.
func ParseValue(c envelope.RegionColumn, text string) (value envelope.Value, ok bool) {
	switch c.Kind {
	case envelope.Bool:
		truth, err := strconv.ParseBool(text)
		return envelope.BoolValue(truth), err == nil
	case envelope.Int:
		number, err := strconv.ParseInt(text, 10, 64)
		return envelope.IntValue(number), err == nil
	case envelope.Decimal:
		return envelope.StringValue(text), pgtext.IsDecimal([]byte(text)) && pgtext.IsDigit(text[len(text)-1])
	case envelope.Date, envelope.Timestamp, envelope.Instant:
		return parseUTCTime([]byte(text))
	}
	return envelope.StringValue(text), c.Kind == envelope.Text
}

func parseUTCTime(text []byte) (envelope.Value, bool) {
	const secondsPerDay = 24 * 60 * 60
	for _, kind := range []envelope.Kind{envelope.Timestamp, envelope.Instant, envelope.Date} {
		value, ok := pgtext.ParseTime(kind, text)
		if ok && kind == envelope.Date && !value.IsInfinite() {
			return envelope.TimeValue(value.Int()*secondsPerDay, 0, 0), true
		} else if ok {
			return envelope.TimeValue(value.Int(), value.Nanos(), 0), true
		}
	}
	return envelope.Null(), false
}

// compareValues orders two texts that ParseValue accepts.
func compareValues(c envelope.RegionColumn, first, second string) int {
	switch {
	case c.Type == "bpchar":
		return strings.Compare(strings.TrimRight(first, " "), strings.TrimRight(second, " "))
	case c.Kind == envelope.Text:
		return strings.Compare(first, second)
	case c.Kind == envelope.Decimal:
		firstNumber, _ := new(big.Rat).SetString(first)
		secondNumber, _ := new(big.Rat).SetString(second)
		return firstNumber.Cmp(secondNumber)
	}
	firstValue, _ := ParseValue(c, first)
	secondValue, _ := ParseValue(c, second)
	return cmp.Or(cmp.Compare(firstValue.Int(), secondValue.Int()),
		cmp.Compare(firstValue.Nanos(), secondValue.Nanos()))
}

// Contains reports whether r holds a row. getText returns the text of the row's column, or nil for NULL.
func Contains(r *envelope.Region, getText func(attnum int16) []byte) bool {
	if r.IsConstant() {
		return r != nil
	}
	text := getText(r.Attnum)
	if text == nil {
		return Contains(r.Null, getText)
	}
	value := string(text)
	_, ok := ParseValue(r.RegionColumn, value)
	if !ok {
		return false
	}
	index, _ := slices.BinarySearchFunc(r.Boundaries, value, func(boundary envelope.Boundary, value string) int {
		order := compareValues(r.RegionColumn, boundary.Value, value)
		if order < 0 || order == 0 && !boundary.IsAbove {
			return -1
		}
		return 1
	})
	return Contains(r.Intervals[index], getText)
}

// IsValid reports whether a Region that was read from storage is safe to use.
func IsValid(r *envelope.Region) bool {
	if r.IsConstant() {
		return true
	}
	isInvalidBoundary := func(boundary envelope.Boundary) bool {
		_, ok := ParseValue(r.RegionColumn, boundary.Value)
		return !ok
	}
	isInvalid := func(interval *envelope.Region) bool { return !IsValid(interval) }
	return len(r.Intervals) == len(r.Boundaries)+1 && !slices.ContainsFunc(r.Boundaries, isInvalidBoundary) &&
		IsValid(r.Null) && !slices.ContainsFunc(r.Intervals, isInvalid)
}
