package tz

import (
	_ "embed" // for the list of names
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // for hosts without zone files

	"github.com/agnivade/levenshtein"
)

// zoneNameList lists the tz database's names. It omits abbreviations such as EST and CET, because programs disagree on
// whether those follow daylight saving. A zone that is newer than the list loads under its exact name.
//
//go:embed zonenames.txt
var zoneNameList string

const maxZoneNameLength = 64

var (
	canonicalZoneNames = sync.OnceValue(func() map[string]string {
		canonicalNames := map[string]string{}
		for _, name := range ListZoneNames() {
			canonicalNames[strings.ToLower(name)] = name
		}
		return canonicalNames
	})
	loadedZones sync.Map // by name

	offsetPattern          = regexp.MustCompile(`^([+-])(\d\d):([0-5]\d)(?::([0-5]\d))?$`)
	ambiguousOffsetPattern = regexp.MustCompile(`(?i)^(utc|gmt|ut)? *[+-]? *[\d:.]+$`)
	areaNamePattern        = regexp.MustCompile(`^[A-Z][a-z]+(/[A-Z][A-Za-z_-]+)+$`)
	abbreviationPattern    = regexp.MustCompile(`^[A-Za-z]{1,4}$`)
)

// ListZoneNames returns the names of the tz database's zones.
func ListZoneNames() []string { return strings.Fields(zoneNameList) }

// LoadZone returns the zone with a name from the tz database, in any letter case, or with an offset east of UTC
// written as +05:30 or +05:30:15. The error does not repeat the name, and continues a sentence that starts with it.
func LoadZone(name string) (*Zone, error) {
	name = strings.TrimSpace(name)
	canonicalName, isListed := canonicalZoneNames()[strings.ToLower(name)]
	if isListed {
		name = canonicalName
	}
	if name == UTC.name {
		return UTC, nil
	}
	if zone, ok := loadedZones.Load(name); ok {
		return zone.(*Zone), nil
	}
	location, err := findLocation(name, isListed)
	if err != nil {
		return nil, err
	}
	zone, _ := loadedZones.LoadOrStore(name, newZone(name, location))
	return zone.(*Zone), nil
}

func findLocation(name string, isListed bool) (*time.Location, error) {
	if len(name) > maxZoneNameLength {
		return nil, errors.New("is too long for a timezone: use a name such as America/Denver")
	}
	if parts := offsetPattern.FindStringSubmatch(name); parts != nil {
		return parseOffsetLocation(name, parts)
	}
	if isListed || areaNamePattern.MatchString(name) {
		if location, err := time.LoadLocation(name); err == nil {
			return location, nil
		}
	}
	nearest, isCity := findNearestZoneName(name)
	switch {
	case name == "":
		return nil, errors.New("is empty: use a name such as America/Denver, or an offset such as +05:30")
	case ambiguousOffsetPattern.MatchString(name):
		return nil, errors.New("is an offset in a form that programs read with different signs: " +
			"write +05:30 for east of Greenwich and -07:00 for west, or use a name such as America/Denver")
	case abbreviationPattern.MatchString(name) && !isCity:
		return nil, errors.New("is an abbreviation, which does not specify the region, or whether daylight " +
			"saving applies: use a name such as America/Denver, an offset such as -07:00, or UTC")
	default:
		return nil, fmt.Errorf("is not a known timezone: the nearest is %s", nearest)
	}
}

func parseOffsetLocation(name string, parts []string) (*time.Location, error) {
	const maxOffsetSeconds = 18 * 60 * 60
	seconds := 0
	for _, digits := range parts[2:] {
		n, _ := strconv.Atoi(digits) // seconds may be omitted
		seconds = seconds*60 + n
	}
	if seconds > maxOffsetSeconds {
		return nil, errors.New("is too far from UTC: offsets go from -18:00 to +18:00")
	}
	if parts[1] == "-" {
		seconds = -seconds
	}
	return time.FixedZone(name, seconds), nil
}

// findNearestZoneName returns the listed name that is the fewest edits away, with or without its area.
func findNearestZoneName(name string) (nearest string, exact bool) {
	name = strings.ToLower(name)
	minDistance := maxZoneNameLength + 1
	for _, candidate := range ListZoneNames() {
		fullName := strings.ToLower(candidate)
		city := fullName[strings.LastIndex(fullName, "/")+1:]
		if distance := min(levenshtein.ComputeDistance(name, fullName),
			levenshtein.ComputeDistance(name, city)); distance < minDistance {
			nearest = candidate
			minDistance = distance
		}
	}
	return nearest, minDistance == 0
}
