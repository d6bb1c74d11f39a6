// Command walclock captures PostgreSQL's changes, converts their timestamps, and publishes or applies them.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/walclock/walclock/internal/pipeline"
	"github.com/walclock/walclock/internal/secret"
)

// The exit statuses.
const (
	exitFailed = 1
	exitUsage  = 2
)

// runtimeError is an error that occurs while a command runs, as opposed to a usage or config error.
type runtimeError struct{ error }

func (f runtimeError) Unwrap() error { return f.error }

func wrapRuntimeError(err error) error {
	if err == nil {
		return nil
	}
	return runtimeError{err}
}

func main() {
	startMemoryRelease()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	err := newRootCommand().ExecuteContext(ctx)
	if err == nil {
		return
	}
	if !errors.Is(err, pipeline.ErrFailed) {
		fmt.Fprintln(os.Stderr, "walclock:", secret.Mask(err.Error()))
	}
	if _, ok := errors.AsType[runtimeError](err); ok {
		os.Exit(exitFailed)
	}
	os.Exit(exitUsage)
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "walclock",
		Short: "Capture PostgreSQL's changes, convert their timestamps, and publish or apply them",
		Example: `  walclock check     postgres://app@db/shop mysql://report:secret@mysql/shop --timezone America/Denver
  walclock replicate postgres://app@db/shop mysql://report:secret@mysql/shop --timezone America/Denver
  walclock run worker.properties orders-source.properties reporting-sink.properties`,
		Version:       describeVersion(),
		SilenceUsage:  true,
		SilenceErrors: true,
		// Cobra's own message would quote the argument, which may be a URL with a password.
		Args: cobra.ArbitraryArgs,
		// The flags of a mistyped command are unknown too, and the error should name the command.
		FParseErrWhitelist:         cobra.FParseErrWhitelist{UnknownFlags: true},
		SuggestionsMinimumDistance: 2,
		RunE: func(command *cobra.Command, arguments []string) error {
			if len(arguments) > 0 {
				return newUnknownCommandError(command, arguments[0])
			}
			if len(os.Args) > 1 {
				return errors.New("the first argument must be a command. See `walclock --help`")
			}
			return command.Help()
		},
	}
	root.SetVersionTemplate("walclock {{.Version}}\n")
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w. See `%s --help`", err, command.CommandPath())
	})
	cobra.EnableCommandSorting = false
	root.AddCommand(newCheckCommand(), newPreviewCommand(), newReplicateCommand(), newRunCommand(), newStatusCommand(),
		newVerifyCommand(), newSnapshotCommand(), newTeardownCommand())
	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		completion.Example = "  source <(walclock completion bash)\n  walclock completion zsh > " +
			"\"${fpath[1]}/_walclock\""
		for _, shell := range completion.Commands() {
			shell.Args = cobra.MaximumNArgs(0) // NoArgs would quote the argument
		}
	}
	return root
}

// newUnknownCommandError never quotes argument, which may hold a password.
func newUnknownCommandError(root *cobra.Command, argument string) error {
	hint := "See `walclock --help`"
	switch suggestions := root.SuggestionsFor(argument); {
	case strings.Contains(argument, "://"):
		hint = "Did you mean `walclock replicate SOURCE_URL TARGET_URL`?"
	case slices.Contains(configExtensions, strings.TrimPrefix(filepath.Ext(argument), ".")):
		hint = "Did you mean `walclock run FILE...`?"
	case argument == "version":
		hint = "Did you mean `walclock --version`?"
	case argument != "" && len(suggestions) > 0:
		hint = "Did you mean `walclock " + strings.Join(suggestions, "` or `walclock ") + "`?"
	}
	return errors.New("the first argument must be a command. " + hint)
}

var configExtensions = []string{"properties", "json", "yaml", "yml"}

// version is set by a release's build, with -ldflags "-X main.version=...".
var version string

func describeVersion() string {
	moduleVersion := "(unknown)"
	if info, ok := debug.ReadBuildInfo(); ok {
		moduleVersion = cmp.Or(info.Main.Version, moduleVersion)
	}
	return fmt.Sprintf("%s (%s, %s/%s)", cmp.Or(version, moduleVersion), runtime.Version(), runtime.GOOS,
		runtime.GOARCH)
}
