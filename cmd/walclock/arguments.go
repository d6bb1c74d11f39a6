package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/walclock/walclock/internal/config"
	"github.com/walclock/walclock/internal/config/connectors"
)

var errNoCapture = errors.New("none of the connectors captures a WAL: add the source connector's file")

// newTablesCommand completes a command that takes the arguments of run or of replicate, and --json.
// It passes on the tables that --table names, as schema.table.
func newTablesCommand(
	command *cobra.Command, run func(plan connectors.Plan, tables []string, asJSON bool) error,
) *cobra.Command {
	var job connectors.ReplicateOptions
	addJobFlags(command.Flags(), &job)
	asJSON := command.Flags().Bool("json", false, "print the result as JSON")
	command.Use += " (FILE... | SOURCE_URL TARGET_URL...)"
	command.PreRunE = rejectBlankFlags
	command.RunE = func(_ *cobra.Command, arguments []string) error {
		plan, err := parseNonEmptyPlan(job, arguments)
		if err != nil {
			return err
		}
		return run(plan, job.QualifiedTables(), *asJSON)
	}
	return command
}

// newPlanCommand is newTablesCommand for a command that uses the whole plan, so --table only contributes to building
// it.
func newPlanCommand(command *cobra.Command, run func(plan connectors.Plan, asJSON bool) error) *cobra.Command {
	command.Args = func(_ *cobra.Command, arguments []string) error {
		if command.Flags().Changed("table") && !hasURLArguments(arguments) {
			return fmt.Errorf("--table goes with URLs: with files, %s takes the tables that they list", command.Name())
		}
		return nil
	}
	return newTablesCommand(command, func(plan connectors.Plan, _ []string, asJSON bool) error {
		return run(plan, asJSON)
	})
}

func addJobFlags(flags *pflag.FlagSet, job *connectors.ReplicateOptions) {
	flags.StringVar(&job.Timezone, "timezone", "", "convert timestamps to `ZONE`, such as America/Denver")
	flags.StringArrayVar(&job.Tables, "table", nil, "capture only table `NAME` or SCHEMA.NAME; repeat for more")
	flags.StringVar(&job.Kafka, "kafka", "", "go through topics on the broker at `HOST:PORT`")
	flags.StringVar(&job.Name, "name", "",
		"`NAME` of the slot and the checkpoint (default: derived from the databases)")
	flags.StringArrayVar(&job.Overrides, "set", nil,
		"add a worker or connector key as `KEY=VALUE`; sink:KEY or source:KEY selects the connector type")
}

// rejectBlankFlags catches a shell variable that was not set: --table "" would otherwise mean every table.
func rejectBlankFlags(command *cobra.Command, _ []string) (err error) {
	command.Flags().Visit(func(flag *pflag.Flag) {
		values := []string{flag.Value.String()}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		if slices.ContainsFunc(values, func(value string) bool { return strings.Trim(value, " ,") == "" }) {
			err = fmt.Errorf("--%s is empty: give it a value, or leave it out", flag.Name)
		}
	})
	return err
}

func hasURLArguments(arguments []string) bool {
	return len(arguments) > 0 && strings.Contains(arguments[0], "://")
}

// parsePlan takes the arguments of run or of replicate.
func parsePlan(job connectors.ReplicateOptions, arguments []string) (connectors.Plan, error) {
	if hasURLArguments(arguments) {
		_, plan, err := parseURLPlan(job, arguments)
		return plan, err
	}
	if job.Timezone != "" || job.Kafka != "" || job.Name != "" || job.Overrides != nil {
		return connectors.Plan{}, errors.New(
			"--timezone, --kafka, --name and --set go with URLs: with files, put the keys in the files")
	}
	return parseFilePlan(arguments)
}

// parseNonEmptyPlan is parsePlan for a command that has nothing to do without a connector.
func parseNonEmptyPlan(job connectors.ReplicateOptions, arguments []string) (connectors.Plan, error) {
	plan, err := parsePlan(job, arguments)
	if err == nil && len(plan.Sections) == 0 {
		err = errors.New("no file has a connector.class: add a connector's file")
	}
	return plan, err
}

func parseURLPlan(job connectors.ReplicateOptions, urls []string) ([]config.Section, connectors.Plan, error) {
	if len(urls) < 2 {
		return nil, connectors.Plan{}, errors.New(
			"give a source URL and at least one target URL. See `walclock replicate --help`")
	}
	job.Source = urls[0]
	job.Targets = urls[1:]
	sections, err := job.BuildSections()
	if err != nil {
		return nil, connectors.Plan{}, err
	}
	plan, err := connectors.Parse(sections)
	return sections, plan, err
}

func parseFilePlan(files []string) (connectors.Plan, error) {
	if len(files) == 0 {
		return connectors.Plan{}, errors.New(
			"name a worker's file and its connectors' files. See `walclock run --help`")
	}
	var sections []config.Section
	for _, file := range files {
		if strings.Contains(file, "://") { // the error of opening it would show its password
			return connectors.Plan{}, errors.New("a URL is not a config file: `walclock replicate` takes URLs")
		}
		fileSections, err := connectors.ReadFile(file)
		if err != nil {
			return connectors.Plan{}, err
		}
		sections = append(sections, fileSections...)
	}
	return connectors.Parse(sections)
}
