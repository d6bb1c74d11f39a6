package main

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
)

func executeCommand(arguments ...string) string {
	var out bytes.Buffer
	root := newRootCommand()
	root.SetOut(&out)
	root.SetErr(&out)
	root.SetArgs(arguments)
	err := root.Execute()
	return fmt.Sprintln(out.String(), err)
}

func TestRootCommand_SuggestsWithoutEchoingArguments(t *testing.T) {
	const url = "postgres://app:hush@db/shop"
	for line, expected := range map[string]string{
		"replicte " + url + " --timezone UTC": "`walclock replicate`?",
		"chek " + url:                         "`walclock check`?",
		"tear":                                "`walclock teardown`?",
		url + " " + url:                       "`walclock replicate SOURCE_URL TARGET_URL`?",
		"worker.properties":                   "`walclock run FILE...`?",
		"host=db,password=hush":               "See `walclock --help`",
		"help " + url:                         "Available Commands",
		"completion bash " + url:              "accepts at most 0",
		"check worker.properties --table a":   "--table goes with URLs",
	} {
		if actual := executeCommand(strings.Fields(line)...); !strings.Contains(actual, expected) ||
			strings.Contains(actual, "hush") {
			t.Errorf("%s: got %q, expected %q and no password", line, actual, expected)
		}
	}
}

func TestHelp_EveryCommandHasExample(t *testing.T) {
	for _, command := range newRootCommand().Commands() {
		if !strings.Contains(executeCommand(command.Name(), "--help"), "Examples:") {
			t.Errorf("%s has no example", command.Name())
		}
	}
}

func TestCompletion_CommandsAndFlags(t *testing.T) {
	for line, expected := range map[string]string{"__complete pre": "preview", "__complete teardown --y": "--yes"} {
		if actual := executeCommand(strings.Fields(line)...); !strings.Contains(actual, expected) {
			t.Errorf("%s: the output lacks %q", line, expected)
		}
	}
}

func TestVersion_LinkerFlagOverridesBuildInfo(t *testing.T) {
	if actual := executeCommand("--version"); !strings.HasPrefix(actual, "walclock (devel) (go") {
		t.Errorf("got %q", actual)
	}
	version = "1.2.3"
	defer func() { version = "" }()
	if actual := executeCommand("--version"); !strings.HasPrefix(actual, "walclock 1.2.3 (go") {
		t.Errorf("got %q", actual)
	}
}
