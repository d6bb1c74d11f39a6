package main

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/term"

	"github.com/walclock/walclock/internal/progress"
	"github.com/walclock/walclock/internal/secret"
)

func isStderrTerminal() bool { return term.IsTerminal(int(os.Stderr.Fd())) }

// withLogger adds a logger to ctx: as text on a terminal, and as JSON lines elsewhere.
func withLogger(ctx context.Context, out io.Writer) context.Context {
	if isStderrTerminal() {
		out = zerolog.ConsoleWriter{Out: out, TimeFormat: time.TimeOnly}
	}
	return zerolog.New(secret.NewWriter(out)).Level(zerolog.InfoLevel).With().Timestamp().Logger().WithContext(ctx)
}

// showProgress measures the lag, and shows bars on a terminal and log lines elsewhere, until done is called.
// Log output through the returned context does not overwrite the progress bars.
func showProgress(ctx context.Context, trackers func() []*progress.Tracker) (_ context.Context, done func()) {
	out := io.Writer(os.Stderr)
	show := progress.LogPeriodically
	if isStderrTerminal() {
		bars := progress.NewBars(os.Stderr)
		out = bars
		show = bars.Show
	}
	ctx = withLogger(ctx, out)
	displayCtx, stop := context.WithCancel(context.WithoutCancel(ctx))
	var goroutines sync.WaitGroup
	goroutines.Go(func() { show(displayCtx, trackers) })
	goroutines.Go(func() { progress.MonitorLag(displayCtx, trackers) })
	return ctx, func() {
		stop()
		goroutines.Wait()
	}
}

// printJSON returns commandErr, unless it cannot write result.
func printJSON(out io.Writer, result any, commandErr error) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(result); err != nil {
		return wrapRuntimeError(err)
	}
	return commandErr
}
