package tz

import (
	"strings"
	"testing"
	"time"
)

func mustLoadZone(t testing.TB, name string) *Zone {
	t.Helper()
	zone, err := LoadZone(name)
	if err != nil {
		t.Fatalf("%s %v", name, err)
	}
	return zone
}

func TestZoneOffset_MatchesPackageTime(t *testing.T) {
	for _, name := range ListZoneNames() {
		zone := mustLoadZone(t, name)
		instants := []int64{-1 << 40, zoneTableStart - 1, zoneTableStart, zoneTableEnd - 1, zoneTableEnd, 1 << 42}
		for at := int64(zoneTableStart); at < zoneTableEnd+1<<28; at += 89*zoneDay + 3607 {
			instants = append(instants, at)
		}
		for i, span := range zone.spans[:len(zone.spans)-1] {
			instants = append(instants, span.end-1, span.end)
			if zone.spans[i+1].end-2*zoneDay < span.end {
				t.Errorf("%s changes twice within two days of %v", name, time.Unix(span.end, 0).UTC())
			}
		}
		for _, at := range instants {
			if _, expected := time.Unix(at, 0).In(zone.Location()).Zone(); int(zone.Offset(at)) != expected {
				t.Fatalf("%s at %d: offset %d, expected %d", name, at, zone.Offset(at), expected)
			}
		}
	}
}

func TestResolveLocalTime_RepeatedAndSkipped(t *testing.T) {
	const hour = 3600
	for _, c := range []struct {
		zone, localTime string
		earlier, later  int32
		reading         LocalTimeKind
	}{
		{"America/Denver", "2024-03-10 01:59:59", -7 * hour, -7 * hour, LocalTimeUnique},
		{"America/Denver", "2024-03-10 02:00:00", -6 * hour, -7 * hour, LocalTimeSkipped},
		{"America/Denver", "2024-03-10 03:00:00", -6 * hour, -6 * hour, LocalTimeUnique},
		{"America/Denver", "2024-11-03 01:00:00", -6 * hour, -7 * hour, LocalTimeRepeated},
		{"America/Denver", "2024-11-03 02:00:00", -7 * hour, -7 * hour, LocalTimeUnique},
		{"America/Denver", "2524-11-05 01:30:00", -6 * hour, -7 * hour, LocalTimeRepeated},
		{"Australia/Lord_Howe", "2024-04-07 01:45:00", 11 * hour, 10.5 * hour, LocalTimeRepeated},
		{"Pacific/Apia", "2011-12-30 12:00:00", 14 * hour, -10 * hour, LocalTimeSkipped},
		{"-03:30", "2024-03-10 02:00:00", -3.5 * hour, -3.5 * hour, LocalTimeUnique},
	} {
		localSeconds, _ := time.Parse(time.DateTime, c.localTime)
		earlier, later, kind := mustLoadZone(t, c.zone).ResolveLocalTime(localSeconds.Unix())
		if earlier != c.earlier || later != c.later || kind != c.reading {
			t.Errorf("%v: actual %d, %d, %d", c, earlier, later, kind)
		}
	}
}

func TestLoadZone_NormalizesName(t *testing.T) {
	for input, expected := range map[string]string{
		" america/new_york ": "America/New_York", "utc": "UTC", "+05:30": "+05:30",
	} {
		if actual := mustLoadZone(t, input).Name(); actual != expected {
			t.Errorf("%q is %s, expected %s", input, actual, expected)
		}
	}
	if actual := mustLoadZone(t, "-00:44:30").Offset(0); actual != -2670 {
		t.Errorf("offset %d", actual)
	}
}

func TestLoadZone_InvalidName(t *testing.T) {
	for name, expected := range map[string]string{
		"": "is empty", "EST": "abbreviation", "CET": "abbreviation", "pst": "abbreviation", "Z": "abbreviation",
		"+0530": "+05:30", "UTC+2": "+05:30", "GMT+10:00": "+05:30", "5": "+05:30", "+19:00": "18:00",
		"America/Denvr": "America/Denver", "New York": "America/New_York", "Oslo": "Europe/Oslo",
		"Local": "not a known", "localtime": "not a known", "posixrules": "not a known", "right/UTC": "not a known",
		strings.Repeat("a", 1<<20): "too long",
	} {
		if _, err := LoadZone(name); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%.20q: %v, expected %q", name, err, expected)
		}
	}
}

func TestZoneFingerprint_DependsOnlyOnRules(t *testing.T) {
	denver := mustLoadZone(t, "America/Denver")
	alias := mustLoadZone(t, "US/Mountain")
	phoenix := mustLoadZone(t, "America/Phoenix")
	if denver.Fingerprint() != alias.Fingerprint() || denver.Fingerprint() == phoenix.Fingerprint() {
		t.Error(denver.Fingerprint(), alias.Fingerprint(), phoenix.Fingerprint())
	}
}
