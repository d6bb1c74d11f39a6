// Package timezone is the transform that converts timestamps to another time zone.
package timezone
