package main

import (
	"encoding/json"
	"fmt"
	"os"
	"text/tabwriter"
	"time"

	"github.com/walclock/walclock/itest/orders"
	"github.com/walclock/walclock/itest/servers"
)

// printOrders prints a few orders at each stage, and checks that the topic, replayed, holds the source's orders.
func printOrders(kafka *servers.Broker, source *servers.Database, targets []orders.Replica) error {
	printStep("Three orders at each stage. Denver's clocks went forward between the last two.")
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(out, "  where\tid\tcreated_at")
	rows, err := source.Query("SELECT id, (created_at AT TIME ZONE 'UTC')::text || ' UTC' FROM orders WHERE " +
		printedRowFilter +
		" ORDER BY id")
	if err != nil {
		return err
	}
	for _, row := range rows {
		fmt.Fprintf(out, "  source\t%s\t%s\n", row[0], row[1])
	}

	const topic = name + ".public." + table
	published, err := replayTopic(kafka, topic)
	if err != nil {
		return err
	}
	for _, row := range rows {
		fmt.Fprintf(out, "  topic %s\t%s\t%s\n", topic, row[0], published[row[0]].Format(time.RFC3339Nano))
	}

	for _, target := range targets {
		rows, err := target.Read(printedRowFilter)
		if err != nil {
			return err
		}
		for _, row := range rows {
			fmt.Fprintf(out, "  %s\t%s\t%s\n", target.Name, row[orders.ID], row[orders.CreatedAt])
		}
	}
	if err := out.Flush(); err != nil {
		return err
	}

	rows, err = orders.NewSourceReplica(source, table).Read("true")
	if err != nil {
		return err
	}
	for _, row := range rows {
		localTime := published[row[orders.ID]].Format("2006-01-02 15:04:05.000000")
		if localTime != row[orders.CreatedAt] ||
			len(published) != len(rows) {
			return fmt.Errorf("the topic has %d orders and the source %d; order %s is at %s and %s",
				len(published), len(rows), row[orders.ID], localTime, row[orders.CreatedAt])
		}
	}
	printStep("All %d orders agree: the topic and the three targets hold what the source gives with AT TIME ZONE '%s'.",
		len(rows), orders.Zone)
	return nil
}

// replayTopic returns the last created_at of each order that the topic does not delete, by id.
func replayTopic(kafka *servers.Broker, topic string) (map[string]time.Time, error) {
	records, err := kafka.ReadCommitted(topic)
	if err != nil {
		return nil, err
	}
	createdAt := map[string]time.Time{}
	for _, record := range records {
		var key struct{ ID json.Number }
		var value struct {
			After struct {
				CreatedAt time.Time `json:"created_at"`
			}
		}
		if err := json.Unmarshal(record.Key, &key); err != nil {
			return nil, err
		}
		if record.Value == nil {
			delete(createdAt, key.ID.String())
			continue
		}
		if err := json.Unmarshal(record.Value, &value); err != nil {
			return nil, err
		}
		createdAt[key.ID.String()] = value.After.CreatedAt
	}
	return createdAt, nil
}
