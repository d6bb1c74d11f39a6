package main

import (
	"io"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestArguments_InvalidAreRejected(t *testing.T) {
	withPrintConfig := func(flags ...string) []string {
		return append([]string{"postgres://a@db/shop", "questdb://q", "--print-config"}, flags...)
	}
	for _, c := range []struct {
		command   *cobra.Command
		arguments []string
		expected  string
	}{
		{newReplicateCommand(), withPrintConfig("--table", ""), "--table is empty"},
		{newReplicateCommand(), withPrintConfig("--timezone", ""), "--timezone is empty"},
		{newReplicateCommand(), withPrintConfig("--kafka", " "), "--kafka is empty"},
		{newSnapshotCommand(), []string{"source.properties", "--table="}, "--table is empty"},
		{newSnapshotCommand(), []string{"source.properties", "--name", "orders"}, "go with URLs"},
		{newRunCommand(), []string{"postgres://a:hush@db/shop"}, "a URL is not a config file"},
	} {
		c.command.SetArgs(c.arguments)
		c.command.SetOut(io.Discard)
		c.command.SetErr(io.Discard)
		if err := c.command.Execute(); err == nil || !strings.Contains(err.Error(), c.expected) {
			t.Errorf("%q: got %v, expected it to contain %q", c.arguments, err, c.expected)
		}
	}
}
