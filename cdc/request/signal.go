package request

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/walclock/walclock/cdc/catalog"
	"github.com/walclock/walclock/cdc/sourcedb"
	"github.com/walclock/walclock/cdc/state"
)

// SignalData is the data column of a row in Debezium's signal table.
type SignalData struct {
	TablePatterns []string `json:"data-collections"`
	Type          string   `json:"type"`
	Message       string   `json:"message"`
	Condition     string   `json:"additional-condition"`
	Conditions    []struct {
		TablePattern string `json:"data-collection"`
		Filter       string `json:"filter"`
	} `json:"additional-conditions"`
}

// CompileTablePattern returns a matcher for a signal's data collection, which is a name or a regular expression.
func CompileTablePattern(pattern string) func(catalog.TableName) bool {
	compiled, err := regexp.Compile("(?i)^(?:" + pattern + ")$")
	literal := strings.ReplaceAll(pattern, `"`, "")
	return func(name catalog.TableName) bool {
		return strings.EqualFold(literal, name.String()) || err == nil && compiled.MatchString(name.String())
	}
}

// GetRowFilter returns the rows of a table that an execute-snapshot signal requests.
func (d *SignalData) GetRowFilter(name catalog.TableName) state.RowFilter {
	filter := state.RowFilter{IsIncremental: !strings.EqualFold(d.Type, "blocking"), IsFromSignal: true}
	condition := d.Condition
	for _, entry := range d.Conditions {
		if CompileTablePattern(entry.TablePattern)(name) {
			condition = entry.Filter
		}
	}
	if strings.TrimSpace(condition) != "" {
		filter.Conditions = []string{condition}
	}
	return filter
}

// CheckConditions has the server parse each condition both bare and in parentheses, which proves that it is exactly
// one expression.
func CheckConditions(ctx context.Context, conn *sourcedb.Conn, table catalog.TableName, conditions []string) error {
	for _, condition := range conditions {
		for _, form := range []string{condition, "(" + condition + "\n)"} {
			if _, err := conn.Describe(ctx, "SELECT FROM "+table.Quote()+" WHERE "+form); err != nil {
				return fmt.Errorf("parse a signal's filter on %s: %w", table, err)
			}
		}
	}
	return nil
}
