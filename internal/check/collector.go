package check

import (
	"context"
	"errors"
	"slices"

	"github.com/rs/zerolog"

	"github.com/walclock/walclock/internal/errs"
)

// Level determines how an issue affects the start of a connector.
type Level int

// The levels, most severe first.
const (
	Blocking Level = iota // prevents the start
	Deferred              // will fail the connector at some record, and prevents only its first start
	Warning               // may be a config error, and is logged at the start
	Advisory              // is reported only by the commands
)

type issue struct {
	server Server
	level  Level
	err    error
}

func (i issue) toFinding(connector string) Finding {
	finding := NewFinding(i.err)
	finding.Server = i.server
	finding.Connectors = []string{connector}
	if i.level >= Warning {
		finding.Severity = SeverityWarning
	}
	return finding
}

// Collector accumulates the issues of one pipeline. It is not safe for concurrent use.
type Collector struct {
	connector string
	issues    []issue
	// isResuming is true if the destination holds a checkpoint, or may hold one that could not be read.
	isResuming bool
}

// NewCollector returns an empty collector for the named connector.
func NewCollector(connector string) *Collector { return &Collector{connector: connector} }

// Add records each of the errors that err joins. err may be nil.
func (c *Collector) Add(server Server, level Level, err error) {
	for _, part := range errs.Split(err) {
		c.issues = append(c.issues, issue{server, level, part})
	}
}

// AddMessages records issues that have only text. level is Warning or Advisory.
func (c *Collector) AddMessages(server Server, level Level, messages ...string) {
	for _, message := range messages {
		c.Add(server, level, warningMessage(message))
	}
}

// HasBlocking reports whether one of servers has an issue of the level Blocking.
func (c *Collector) HasBlocking(servers ...Server) bool {
	return slices.ContainsFunc(c.issues, func(i issue) bool {
		return i.level == Blocking && slices.Contains(servers, i.server)
	})
}

// HasError reports whether an issue wraps target.
func (c *Collector) HasError(target error) bool {
	return slices.ContainsFunc(c.issues, func(i issue) bool { return errors.Is(i.err, target) })
}

// reportAtStart returns the errors that prevent the start, or else logs the other issues. A resuming connector only
// logs a Deferred error, so that the other tables stream until the affected table's next record.
func (c *Collector) reportAtStart(ctx context.Context) error {
	var failures, warnings []error
	for _, i := range c.issues {
		switch {
		case i.level == Blocking || i.level == Deferred && !c.isResuming:
			failures = append(failures, i.err)
		case i.level != Advisory:
			warnings = append(warnings, i.err)
		}
	}
	if failures != nil {
		return errs.Join(failures...)
	}
	for _, warning := range warnings {
		zerolog.Ctx(ctx).Warn().EmbedObject(errs.CodeOf(warning)).Msg(errs.FormatOneLine(warning))
	}
	return nil
}
