package progress

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/secret"
)

// Problem is an error or a warning of a connector, with its remedy.
type Problem struct {
	// IsWarning is true if the connector may still make progress.
	IsWarning bool `json:"warning,omitempty"`
	// Code is empty unless the problem is a fatal error.
	Code   errs.Code `json:"code,omitempty"`
	Cause  string    `json:"cause"`
	Remedy string    `json:"remedy,omitempty"`
}

// formatCause returns the cause, prefixed with the code as in the message of a fatal error.
func (p Problem) formatCause() string {
	return (&errs.FatalError{Code: p.Code, Cause: p.Cause}).Error()
}

const retryRemedy = "check that the server is up and reachable. walclock keeps trying, and resumes from its checkpoint"

// diagnostics is the input of listProblems that a View does not hold.
type diagnostics struct {
	runErr           error
	measureErr       error
	incompleteErr    error
	hasInFlightBatch bool
}

func listProblems(view *View, d diagnostics) (problems []Problem) {
	if d.runErr != nil {
		problems = describeErrors(d.runErr)
		if view.State == Retrying {
			problems[0].Remedy = cmp.Or(problems[0].Remedy, retryRemedy)
		}
	} else if d.measureErr != nil {
		problem := describeErrors(d.measureErr)[0]
		problem.IsWarning = true
		problem.Cause = "the lag cannot be measured: " + problem.Cause
		problem.Remedy = cmp.Or(problem.Remedy,
			fmt.Sprintf("check that %s is up, and accepts one more connection", view.Source))
		problems = append(problems, problem)
	}
	if view.Phase == Stalled && d.incompleteErr != nil {
		problems = append(problems, describeErrors(d.incompleteErr)...)
	} else if view.Phase == Stalled {
		problems = append(problems, describeStall(view, d.hasInFlightBatch))
	}
	if problem := findSlotProblem(view); problem != nil {
		problems = append(problems, *problem)
	}
	return problems
}

// describeErrors returns one problem for err, or one for each joined error if several have a code or a remedy.
func describeErrors(err error) (problems []Problem) {
	actionableCount := 0
	for _, part := range errs.Split(err) {
		problem := newProblem(part)
		problems = append(problems, problem)
		if problem.Code != "" || problem.Remedy != "" {
			actionableCount++
		}
	}
	if actionableCount > 1 {
		return problems
	}
	return []Problem{newProblem(err)}
}

func newProblem(err error) Problem {
	description := errs.Describe(err)
	return Problem{
		Code: description.Code, Cause: secret.Mask(description.Cause), Remedy: secret.Mask(description.Remedy),
	}
}

// describeStall attributes a stall to the destination if it has an in-flight batch, and otherwise to the source.
func describeStall(view *View, hasInFlightBatch bool) Problem {
	duration := time.Duration(view.StalledSeconds) * time.Second
	sourceCause := fmt.Sprintf("changes are pending, and %s has sent nothing for %s", view.Source, duration)
	switch {
	case !hasInFlightBatch && view.Slot != nil && view.Slot.IsFailoverSafe:
		return Problem{
			Cause: sourceCause,
			Remedy: "check that each standby in its synchronized_standby_slots is up, as the slot waits for them, " +
				"and then its load and locks",
		}
	case !hasInFlightBatch:
		return Problem{
			Cause: sourceCause,
			Remedy: "check that server's load and locks, and the network to it. If they are normal, " +
				"restart the connector",
		}
	case view.Destination.Kind == Kafka:
		return Problem{
			Cause:  fmt.Sprintf("Kafka has acknowledged nothing for %s", duration),
			Remedy: "check that the brokers are up, are reachable, and have enough in-sync replicas",
		}
	default:
		return Problem{
			Cause:  fmt.Sprintf("the target %s has committed nothing for %s", view.Destination, duration),
			Remedy: "check the target for a session that holds a lock on the tables, then its disk and the network",
		}
	}
}

// findSlotProblem returns nil if the connector has no slot, or its slot is healthy.
func findSlotProblem(view *View) *Problem {
	slot := view.Slot
	switch {
	case slot == nil:
	case !slot.Exists:
		if view.State == Unknown {
			return &Problem{
				IsWarning: true,
				Cause:     fmt.Sprintf("the source has no slot %s, so it keeps no WAL for this connector", slot.Name),
			}
		}
	case slot.WALStatus == "lost":
		if view.State != Failed { // otherwise the fatal error reports it
			return &Problem{
				Cause:  fmt.Sprintf("the server has invalidated slot %s, so changes may have been missed", slot.Name),
				Remedy: "start once with snapshot.mode=when_needed, which creates a new slot and snapshots every table",
			}
		}
	case slot.HeadroomBytes != nil && *slot.HeadroomBytes < slot.RetainedBytes/3:
		headroom := formatBytes(max(0, *slot.HeadroomBytes))
		return &Problem{
			IsWarning: true,
			Cause:     fmt.Sprintf("slot %s will be lost after %s more of WAL", slot.Name, headroom),
			Remedy:    "resume or unblock the connector, or raise max_slot_wal_keep_size on the source",
		}
	case !slot.Active && slices.Contains([]State{Paused, Stopped, Failed, Unknown}, view.State):
		return &Problem{
			IsWarning: true,
			Cause: fmt.Sprintf("nothing reads slot %s, so the source keeps all WAL from now on (%s so far)",
				slot.Name, formatBytes(slot.RetainedBytes)),
			Remedy: "run the connector again, or if it is no longer needed, drop the slot with `walclock teardown`",
		}
	}
	return nil
}
