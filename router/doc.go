// Package router has the transforms that choose a record's topic: by name, by column, by time or by time zone.
package router
