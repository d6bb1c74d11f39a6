package servers

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// RestartWithZeroMoneyScale restarts a server under a locale whose money has no decimals, like the yen.
// The locale is made here, since few hosts have one.
func RestartWithZeroMoneyScale(t testing.TB, server *PostgresServer) {
	path := func(name string) string { return filepath.Join(server.Dir, name) }
	Must(t, errors.Join(
		os.WriteFile(path("charmap"),
			[]byte("<code_set_name> UTF-8\n<escape_char> /\nCHARMAP\n<U0000>..<U007F> /x00\nEND CHARMAP\n"), 0o644),
		os.WriteFile(path("definition"),
			[]byte("LC_MONETARY\nmon_decimal_point \".\"\nfrac_digits 0\nEND LC_MONETARY\n"), 0o644),
		os.WriteFile(path("postgres"),
			fmt.Appendf(nil, "#!/bin/sh\nLOCPATH='%s' exec '%s/postgres' \"$@\"\n", server.Dir, server.BinDirectory),
			0o755),
	))
	// localedef exits with an error for the missing categories, but still writes LC_MONETARY.
	output, failure := exec.Command("localedef", "-c", "-f", path("charmap"), "-i", path("definition"), path("whole")).
		CombinedOutput()
	if _, err := os.Stat(path("whole/LC_MONETARY")); err != nil {
		t.Fatalf("localedef: %v\n%s", failure, output)
	}
	Must(t, server.Stop())
	server.BinDirectory = server.Dir
	server.Settings["lc_monetary"] = "whole"
	Must(t, server.Start())
}
