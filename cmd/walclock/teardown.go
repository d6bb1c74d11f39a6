package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/walclock/walclock/internal/admin"
	"github.com/walclock/walclock/internal/config/connectors"
	"github.com/walclock/walclock/internal/progress"
	"github.com/walclock/walclock/internal/teardown"
)

func newTeardownCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "teardown",
		Short: "Remove the slot and the metadata of a job that is no longer needed",
		Long: `List what walclock has created for a job and, once confirmed, remove it: the replication slot,
the publication, the checkpoint and commit-log topics, consumer groups, and the targets' metadata tables.

Data topics and the targets' tables stay. Nothing is removed while the job is running.
Give the arguments of the run or replicate command.`,
		Example: `  walclock teardown postgres://app@db/shop mysql://report:secret@mysql/shop
  walclock teardown worker.properties orders-source.properties reporting-sink.properties --yes`,
	}
	yes := command.Flags().BoolP("yes", "y", false, "remove without asking")
	return newPlanCommand(command, func(plan connectors.Plan, asJSON bool) error {
		ctx := command.Context()
		out := command.OutOrStdout()
		if asJSON {
			out = command.ErrOrStderr()
		}
		inventory := teardown.FindResources(ctx, plan)
		if inventory.IsInUse { // a server takes a moment to detect that a process has just ended
			time.Sleep(time.Second)
			inventory = teardown.FindResources(ctx, plan)
		}
		isInUse := inventory.IsInUse || workerRunsSink(ctx, plan)
		printFindings(out, inventory.Findings)
		err := errors.New("the job is running, so nothing was removed")
		if !isInUse {
			err = removeResources(ctx, out, inventory.Resources, *yes)
		}
		if err == nil && summarizeErrors(inventory.Findings) != nil {
			err = errors.New("not every server could be inspected, so resources may remain")
		}
		if asJSON {
			return printJSON(command.OutOrStdout(), inventory, wrapRuntimeError(err))
		}
		return wrapRuntimeError(err)
	})
}

// workerRunsSink queries the plan's listener for sinks whose target, like QuestDB, has no sessions to detect.
func workerRunsSink(ctx context.Context, plan connectors.Plan) bool {
	var names []string
	for _, sink := range plan.Sinks {
		if sink.Database.Traits().AppendOnly {
			names = append(names, sink.Name)
		}
	}
	server := admin.ListenerURL(plan.Worker)
	if server == nil || names == nil {
		return false
	}
	overview, err := admin.FetchOverview(ctx, server)
	return err == nil && slices.ContainsFunc(overview.Connectors, func(v progress.View) bool {
		return slices.Contains(names, v.Name) && v.State != progress.Failed && v.State != progress.Finished &&
			v.State != progress.Stopped
	})
}

func removeResources(ctx context.Context, out io.Writer, resources []teardown.Resource, yes bool) error {
	for _, resource := range resources {
		verb := "remove"
		if resource.IsKept {
			verb = "keep"
		}
		fmt.Fprintln(out,
			strings.TrimSuffix(fmt.Sprintf("%-6s  %s  %s %s: %s", verb, resource.Server, resource.Kind, resource.Name,
				resource.Reason), ": "))
	}
	switch {
	case !slices.ContainsFunc(resources, func(resource teardown.Resource) bool { return !resource.IsKept }):
		fmt.Fprintln(out, "Found nothing to remove.")
		return nil
	case yes:
	case !term.IsTerminal(int(os.Stdin.Fd())):
		return errors.New("nothing was removed, since there is no terminal for a confirmation: add --yes")
	case !promptConfirmation(ctx, "Remove these? A later start will snapshot every table again. [y/N] "):
		return errors.New("nothing was removed")
	}
	for i := range resources {
		if err := resources[i].Remove(ctx); err != nil {
			return fmt.Errorf("stopped at %s %s: %w", resources[i].Kind, resources[i].Name, err)
		}
	}
	fmt.Fprintln(out, "Removed. Data topics and the targets' tables stay.")
	return nil
}

func promptConfirmation(ctx context.Context, question string) bool {
	fmt.Fprint(os.Stderr, question)
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		return answer == "y" || answer == "yes"
	case <-ctx.Done():
		return false
	}
}
