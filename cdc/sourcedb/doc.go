// Package sourcedb opens SQL sessions on the source database and classifies their errors.
//
// Every session has the same settings, so that no server, database or role default affects the text of a value.
// A server message that may quote a row's values is never part of a classified error.
package sourcedb
