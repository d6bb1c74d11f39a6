// Package timeutil provides waits that a context can cancel.
package timeutil
