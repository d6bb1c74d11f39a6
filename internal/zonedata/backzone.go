package zonedata

import (
	_ "embed" // for backzoneList
	"strconv"
	"strings"
)

// backzoneList holds NAME=YEAR for each zone whose offsets before YEAR depend on whether the tz database was built
// with its backzone file, as Debian's and Go's are and PostgreSQL's own is not. No such difference is after 1970.
//
//go:embed backzone.txt
var backzoneList string

// findBackzoneYear returns the year from which all builds agree on a zone, or 0 if they always do.
func findBackzoneYear(name string) int {
	for entry := range strings.FieldsSeq(backzoneList) {
		if digits, isZone := strings.CutPrefix(entry, name+"="); isZone {
			year, _ := strconv.Atoi(digits)
			return year
		}
	}
	return 0
}
