package connectors

import (
	"strings"
	"unicode"

	"github.com/walclock/walclock/cdc/poll"
	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/cdc/state"
	"github.com/walclock/walclock/internal/config"
	"github.com/walclock/walclock/internal/zonedata"
	"github.com/walclock/walclock/router/publisher"
	"github.com/walclock/walclock/sink"
	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/reader"
	"github.com/walclock/walclock/transform"
)

// directKey has a sink read a source connector of the same process, with no broker between them.
const directKey = "walclock.source"

// Source is a connector that reads a database.
type Source struct {
	Name    string
	Section config.Section
	// One of Capture and Poll is set.
	Capture *settings.Config
	Poll    *poll.Config
	Chain   transform.Chain
	// ZonePolicy applies to the zones in which Chain converts or routes.
	ZonePolicy transform.ZonePolicy
	// Rules is the state of the name-based rules in Chain.
	Rules     *transform.Tracker
	Publisher publisher.Config
	// CheckpointReader reads the checkpoint from Kafka, or from the target of the sink that the source delivers to
	// directly.
	CheckpointReader state.CheckpointReader

	zoneData zonedata.Config
}

// Sink is a connector that writes to a database.
type Sink struct {
	Name    string
	Section config.Section
	// Source delivers to the sink directly. If it is nil, the sink reads Kafka with the settings in Reader.
	Source *Source
	Reader reader.Config
	Chain  transform.Chain
	// ZonePolicy applies to the zones in which Chain converts or routes.
	ZonePolicy transform.ZonePolicy
	// Rules is the state of the name-based rules in Chain and in Writer's field lists.
	Rules    *transform.Tracker
	Writer   sink.Config
	Database driver.Database
	// Peers are the plan's sources that publish to Kafka.
	Peers []*Source
	// AllowsMixedRows lets a changed config write to tables that hold rows of the earlier one.
	AllowsMixedRows bool

	sourceName string
	zoneData   zonedata.Config
}

// readConnector returns a source or a sink, or neither when the class is not known.
func readConnector(k config.Keys) (*Source, *Sink) {
	name := k.Required("name", "The connector's name. Its checkpoint is stored under this name.")
	if strings.ContainsFunc(name, unicode.IsControl) { // it would resemble another name, but have its own checkpoint
		k.Reject("name", "is %q: remove the control characters", name)
	}
	given := k.Required("connector.class", "The upstream connector class that walclock implements.")
	k.Ignore("tasks.max", "tasks.max.enforce", "config.action.reload", "errors.log.*", "errors.retry.*")
	switch class := FindClass(given); {
	case class == "":
		k.Reject("connector.class", "is %q: the nearest that walclock has is %s", given,
			config.FindNearest(given, connectorClasses))
		k.Ignore("*")
		return nil, nil
	case IsSourceClass(class):
		return readSource(k, name, class), nil
	default:
		return nil, readSink(k, name, class)
	}
}

func readSource(k config.Keys, name, class string) *Source {
	s := &Source{Name: name, Rules: SourceConnector.NewTracker()}
	if class == pollingSourceClass {
		s.Poll = new(ParsePollingSource(k))
	} else {
		s.Capture = new(ParsePostgresSource(k))
	}
	s.Chain = ParseTrackedChain(k, SourceConnector, s.Rules)
	s.Publisher = publisher.Config{
		Connector:     name,
		Kafka:         readClients(k, "producer"),
		Formats:       ParseFormats(k),
		TopicCreation: readTopicCreation(k),
	}
	k.Choice("errors.tolerance", "none", "A source never skips a record.", "none")
	s.zoneData = readZoneData(k)
	s.ZonePolicy = readZonePolicy(k, SourceConnector, s.zoneData)
	k.Ignore("exactly.once.support", "transaction.boundary*")
	return s
}

func readSink(k config.Keys, name, class string) *Sink {
	s := &Sink{Name: name, Rules: SinkConnector.NewTracker()}
	s.Chain = ParseTrackedChain(k, SinkConnector, s.Rules)
	if class == questDBSinkClass {
		s.Writer, s.Database = ParseQuestDBSink(k)
	} else {
		s.Writer, s.Database = readJDBCSink(k, class, s.Rules)
	}
	s.sourceName = k.String(directKey, "",
		"The name of a source connector in the same process that delivers to this sink with no broker, "+
			"instead of topics.")
	if s.sourceName == "" {
		s.Reader = readConsumer(k)
		s.Reader.IgnoresDeletes = s.Writer.IgnoreDeletes
		if class != questDBSinkClass { // it only appends
			s.Reader.ImplicitDeleteKeys = getImplicitDeleteKeys(k, s.Writer)
		}
		s.AllowsMixedRows = k.Choice("walclock.changed.config", "stop",
			"What a sink does when its config changes the columns, keys or "+
				"target tables of a captured table: fail until the table is re-snapshotted, or keep the "+
				"earlier rows unchanged.",
			"stop", "keep") == "keep"
	}
	s.Writer.Name = name
	s.Reader.Name = name
	s.Reader.Kafka = readClients(k, "consumer")
	s.Reader.Formats = ParseFormats(k)
	s.zoneData = readZoneData(k)
	s.ZonePolicy = readZonePolicy(k, SinkConnector, s.zoneData)
	k.Ignore("topic.creation.enable")
	return s
}
