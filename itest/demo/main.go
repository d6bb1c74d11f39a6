// Command demo starts real servers, replicates live orders from PostgreSQL through Kafka into PostgreSQL, MySQL and
// QuestDB in the time zone America/Denver, prints the same rows at each stage, checks that they match, and exits.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/walclock/walclock/itest/orders"
	"github.com/walclock/walclock/itest/servers"
)

const (
	table        = "orders"
	name         = "shop"
	existingRows = 50_000
	writingTime  = 8 * time.Second
)

func main() {
	if err := runDemo(); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func runDemo() error {
	printStep("Starting PostgreSQL, Kafka, MySQL and QuestDB on loopback. The first run installs them.")
	env, err := orders.StartEnvironment(servers.Options{})
	if err != nil {
		return err
	}
	defer env.Close()
	source, err := env.Source.NewDatabase()
	if err != nil {
		return err
	}
	targets, err := env.NewTargets(table)
	if err != nil {
		return err
	}
	if err := source.Run(orders.BuildCreateSQL(table) + ";" +
		orders.BuildInsertSQL(table, 1, existingRows)); err != nil {
		return err
	}

	printStep("The shop has %d orders and takes more for %v, while this runs:", existingRows, writingTime)
	writer := orders.StartWriter(source, table, existingRows, 1)
	walclock, err := startWalclock("replicate", source.URL, targets[0].URL, targets[1].URL, targets[2].URL,
		"--kafka", env.Kafka.Addr, "--timezone", orders.Zone, "--name", name)
	if err != nil {
		return err
	}
	time.Sleep(writingTime)
	err = errors.Join(writer.Stop(), source.Run(insertDSTOrders))
	if err == nil {
		err = servers.Poll(func() error {
			return orders.CompareReplicas(orders.NewSourceReplica(source, table), targets...)
		})
	}
	if status := walclock.Stop(); err != nil || status != 0 {
		return errors.Join(err, fmt.Errorf("walclock exited with status %d", status))
	}
	return printOrders(env.Broker, source, targets)
}

// insertDSTOrders adds the orders that the demo shows: one in winter, then two that straddle the spring DST transition.
var insertDSTOrders = orders.BuildInsertSQL(table, 9_000_001, 9_000_003) + `;
	UPDATE orders SET created_at =
		('{2026-01-15 03:30:00Z, 2026-03-08 08:59:59Z, 2026-03-08 09:00:00Z}'::timestamptz[])[id - 9000000]
	WHERE ` + printedRowFilter

const printedRowFilter = "id > 9000000"

// startWalclock prints the command and runs it on this terminal.
func startWalclock(arguments ...string) (*servers.Process, error) {
	binary, err := servers.GetBinaryPath()
	if err != nil {
		return nil, err
	}
	lines := strings.NewReplacer(":"+servers.Password, "", " postgres:", " \\\n      postgres:", " mysql:",
		" \\\n      mysql:",
		" questdb:", " \\\n      questdb:", " --kafka", " \\\n      --kafka")
	fmt.Printf("  walclock %s\n\n", lines.Replace(strings.Join(arguments, " ")))
	command := exec.Command(binary, arguments...)
	command.Stdout = os.Stdout
	command.Stderr = os.Stderr
	return servers.StartProcess(command)
}

func printStep(format string, args ...any) { fmt.Printf("\n"+format+"\n\n", args...) }
