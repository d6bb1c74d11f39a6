package reading

import (
	"slices"
	"strings"
	"testing"

	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/itest/servers"
)

func TestConsumerGroup_SwitchToAndFromCommitLog(t *testing.T) {
	f := newReaderFixture(t)
	f.config.ByKey = true
	f.partitionCount = 3
	f.assertRecords("")
	f.publish("B a, r a 1, r a 2, r a 3, E a", "u a 1")
	delivered, err := f.readToEnd()
	servers.Must(t, err)
	slices.Sort(delivered)
	if strings.Join(delivered, ", ") != "r a 1, r a 2, r a 3, u a 1" {
		t.Fatal(delivered)
	}
	f.publish("u a 2, u a 3")
	f.config.ByKey = false
	f.assertRecords("u a 2, u a 3")
	f.publish("u a 1")
	f.config.ByKey = true
	f.assertRecords("u a 1")
	f.config.ByKey = false
	f.assertRecords("")
}

func TestConsumerGroup_RejectsCrossPartitionOrdering(t *testing.T) {
	for expectedText, events := range map[string]string{
		"truncate":      "c a 1, T a",
		"routed":        "c a-1 1, u a-2 1",
		"change of key": "d a 1, c a 2 unchanged",
		"no key":        "u keyless 1",
	} {
		t.Run(expectedText, func(t *testing.T) {
			f := newReaderFixture(t)
			f.config.ByKey = true
			f.partitionCount = 2
			f.getSchema("keyless").Key = nil
			f.publish(events)
			f.assertFatalError(errs.KafkaOrderingUnsupported, expectedText)
		})
	}
	for _, name := range []string{"keyless", "a"} {
		t.Run(name+" re-snapshotted", func(t *testing.T) {
			f := newReaderFixture(t)
			f.config.ByKey = true
			f.getSchema("keyless").Key = nil
			snapshotEvents := strings.ReplaceAll("B @, r @ 1, E @", "@", name)
			f.publish(snapshotEvents)
			_, err := f.readToEnd()
			servers.Must(t, err)
			f.assertRecords("")
			f.publish(snapshotEvents)
			f.assertFatalError(errs.KafkaOrderingUnsupported, "new snapshot", "walclock snapshot")

			f.config.ByKey = false
			f.publish(snapshotEvents)
			_, err = f.readToEnd()
			servers.Must(t, err)
			f.config.ByKey = true
			f.publish("c a 2")
			f.assertRecords("c a 2")
		})
	}
	t.Run("partitions added", func(t *testing.T) {
		f := newReaderFixture(t)
		f.config.ByKey = true
		f.publish("c a 1")
		f.assertRecords("c a 1")
		_, err := f.kafka.Admin.UpdatePartitions(t.Context(), 2, f.getTopic("a"))
		servers.Must(t, err)
		f.publish("u a 1, c a 2, c a 3")
		f.assertFatalError(errs.KafkaOrderingUnsupported, "gained partitions")
	})
}
