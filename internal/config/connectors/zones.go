package connectors

import (
	"slices"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/walclock/walclock/internal/config"
	"github.com/walclock/walclock/internal/zonedata"
	"github.com/walclock/walclock/transform"
)

// readZoneData must follow the reads of all keys that name zones.
func readZoneData(k config.Keys) zonedata.Config {
	origin := k.Choice("walclock.zone.rules", string(zonedata.SourceServer),
		"The origin of time zone rules: the PostgreSQL source, or this "+
			"worker with no check.",
		string(zonedata.SourceServer), string(zonedata.Worker))
	return zonedata.Config{Zones: k.GetUsage().Zones, UsesWorkerRules: origin == string(zonedata.Worker)}
}

// GetZoneData returns the origin of the rules of the source's zones.
func (s *Source) GetZoneData() zonedata.Config {
	config := s.zoneData
	config.Login = s.getPostgresLogin()
	return config
}

// GetZoneData returns the origin of the rules of the sink's zones, and of those of the source that delivers to it
// directly. A sink that reads Kafka queries the source of the same process, if there is exactly one.
func (s *Sink) GetZoneData() zonedata.Config {
	config := s.zoneData
	switch {
	case s.Source != nil:
		config.Zones = slices.Concat(s.Source.zoneData.Zones, config.Zones)
		config.UsesWorkerRules = config.UsesWorkerRules || s.Source.zoneData.UsesWorkerRules
		config.Login = s.Source.getPostgresLogin()
	case len(s.Peers) == 1:
		config.Login = s.Peers[0].getPostgresLogin()
	}
	return config
}

// getPostgresLogin returns nil for a MySQL source.
func (s *Source) getPostgresLogin() zonedata.Login {
	if s.Poll != nil {
		return s.Poll.GetPostgresConfig
	}
	return func() (*pgconn.Config, error) {
		current, err := s.Capture.ReloadConnection()
		if err != nil {
			return nil, err
		}
		return &current.Config, nil
	}
}

func readZonePolicy(k config.Keys, connectorType ConnectorType, zoneData zonedata.Config) transform.ZonePolicy {
	return transform.ZonePolicy{
		ConnectorType:   connectorType.String(),
		ConfiguredZones: zoneData.Zones,
		HasRowZones:     len(k.ListMatching("transforms.*.timezone.field")) > 0,
		AcceptedRules: k.List(transform.AcceptedZoneRulesKey, "",
			"Changed time zone rules to accept, each as ZONE:FINGERPRINT from the error message. "+
				"Values that were converted under the earlier rules are kept."),
		AcceptsAll: zoneData.UsesWorkerRules,
	}
}
