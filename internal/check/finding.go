package check

import (
	"cmp"
	"errors"
	"slices"

	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/secret"
)

// Server is the role of a server in a pipeline.
type Server string

// The roles.
const (
	Source   Server = "source"
	Broker   Server = "broker"
	Registry Server = "registry"
	Target   Server = "target"
)

// Severity is the effect of a finding on its connector.
type Severity string

// The severities. Their values are documented.
const (
	SeverityFatal     Severity = "fault"   // the connector fails
	SeverityRetryable Severity = "outage"  // the connector retries
	SeverityWarning   Severity = "warning" // the connector runs
)

// Finding is one error or warning of a setup. Secrets in it are masked.
type Finding struct {
	Severity Severity `json:"severity"`
	// Code is empty unless the finding is, or may become, a fatal error.
	Code       errs.Code `json:"code,omitempty"`
	Server     Server    `json:"server"`
	Connectors []string  `json:"connectors"`
	Table      string    `json:"table,omitempty"`
	Column     string    `json:"column,omitempty"`
	Cause      string    `json:"cause"`
	Remedy     string    `json:"remedy,omitempty"`
}

// warningMessage is a warning that has only text: no code, and no default remedy.
type warningMessage string

func (m warningMessage) Error() string { return string(m) }

// NewFinding returns the finding of one error, without its server and connectors.
func NewFinding(err error) Finding {
	var finding Finding
	if fatal, ok := errors.AsType[*errs.FatalError](err); ok {
		finding = Finding{
			Severity: SeverityFatal,
			Code:     fatal.Code,
			Table:    fatal.Table,
			Column:   fatal.Column,
			Cause:    fatal.Cause,
			Remedy:   fatal.Remedy,
		}
	} else if message, ok := errors.AsType[warningMessage](err); ok {
		finding = Finding{Severity: SeverityWarning, Cause: string(message)}
	} else {
		description := errs.Describe(err)
		remedy := cmp.Or(description.Remedy, "check the address, and that the server is up")
		finding = Finding{Severity: SeverityRetryable, Cause: description.Cause, Remedy: remedy}
	}
	finding.Cause = secret.Mask(finding.Cause)
	finding.Remedy = secret.Mask(finding.Remedy)
	return finding
}

// String formats f like the message of a fatal error.
func (f Finding) String() string {
	return (&errs.FatalError{Code: f.Code, Table: f.Table, Column: f.Column, Cause: f.Cause, Remedy: f.Remedy}).Error()
}

// MergeFindings returns the findings of collectors, never nil. Those with the same text become one, which lists all
// their connectors.
func MergeFindings(collectors []*Collector) []Finding {
	findings := []Finding{}
	indexByText := map[string]int{}
	for _, collector := range collectors {
		for _, issue := range collector.issues {
			finding := issue.toFinding(collector.connector)
			index, isDuplicate := indexByText[finding.String()]
			if !isDuplicate {
				indexByText[finding.String()] = len(findings)
				findings = append(findings, finding)
			} else if !slices.Contains(findings[index].Connectors, collector.connector) {
				findings[index].Connectors = append(findings[index].Connectors, collector.connector)
			}
		}
	}
	return findings
}
