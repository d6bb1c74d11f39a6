// Package migrations holds the SQL that creates walclock's metadata tables in a target.
//
// Each kind of database has a directory of scripts, numbered from 001 without gaps. The statements of a released script
// never change. An interrupted script runs again, so it must be idempotent if DDL is not transactional.
package migrations

import (
	"embed"
	"io/fs"
)

//go:embed */*.sql
var files embed.FS

// ListScripts returns the scripts in the directory named database, in order. Their count is the latest version.
func ListScripts(database string) []string {
	names, _ := fs.Glob(files, database+"/*.sql")
	scripts := make([]string, len(names))
	for i, name := range names {
		script, _ := files.ReadFile(name)
		scripts[i] = string(script)
	}
	return scripts
}
