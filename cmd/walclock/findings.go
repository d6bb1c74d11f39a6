package main

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/walclock/walclock/internal/check"
)

// summarizeErrors returns an error that counts the findings other than warnings, or nil if there are none.
func summarizeErrors(findings []check.Finding) error {
	errorCount := 0
	for _, finding := range findings {
		if finding.Severity != check.SeverityWarning {
			errorCount++
		}
	}
	switch errorCount {
	case 0:
		return nil
	case 1:
		return wrapRuntimeError(errors.New("1 error"))
	default:
		return wrapRuntimeError(fmt.Errorf("%d errors", errorCount))
	}
}

// printFindings prints the fatal errors last, so that they remain on the screen.
func printFindings(out io.Writer, findings []check.Finding) {
	for _, severity := range []check.Severity{check.SeverityWarning, check.SeverityRetryable, check.SeverityFatal} {
		for _, finding := range findings {
			if finding.Severity == severity {
				printFinding(out, finding)
			}
		}
	}
}

func printFinding(out io.Writer, finding check.Finding) {
	remedy := finding.Remedy
	finding.Remedy = ""
	label := strings.ToUpper(string(finding.Severity))
	fmt.Fprintf(out, "%-8s %s (%s)\n", label, finding.Server, strings.Join(finding.Connectors, ", "))
	fmt.Fprintf(out, "         %s\n", finding)
	if remedy != "" {
		fmt.Fprintf(out, "         Remedy: %s\n", remedy)
	}
	fmt.Fprintln(out)
}
