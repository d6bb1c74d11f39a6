// Package tz provides time zones from the embedded tz database, and arithmetic on the proleptic Gregorian calendar.
// No result depends on the host's time zone.
package tz
