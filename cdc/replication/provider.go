package replication

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/walclock/walclock/cdc/sourcedb"
)

// provider is the operator of the source. A managed service has no superuser, and its own way to change settings.
type provider string

const (
	amazon provider = "Amazon RDS"
	google provider = "Cloud SQL"
	azure  provider = "Azure"
)

// providerQuery identifies a managed service by a setting or a role that only it has. It returns "" for other servers.
const providerQuery = `SELECT coalesce(min(provider), '') FROM (VALUES
		('` + string(amazon) + `', 'rds.logical_replication', 'rds_superuser'),
		('` + string(google) + `', 'cloudsql.logical_decoding', 'cloudsqlsuperuser'),
		('` + string(azure) + `', 'azure.extensions', 'azure_pg_admin')) v(provider, setting, role)
	WHERE to_regrole(role) IS NOT NULL OR EXISTS (SELECT FROM pg_settings WHERE name = setting)`

// formatSettingRemedy describes how to change a setting that needs a restart.
func (s *Server) formatSettingRemedy(name, value string) string {
	switch s.provider {
	case amazon:
		return fmt.Sprintf("on Amazon RDS or Aurora, set %s = %s in the parameter group, and reboot the instance",
			name, value)
	case google:
		return fmt.Sprintf("on Cloud SQL, set the database flag %s = %s, which restarts the instance", name, value)
	case azure:
		return fmt.Sprintf("on Azure, set the server parameter %s = %s, and restart the server", name, value)
	}
	if slices.Contains(s.commandLineSettings, name) {
		return fmt.Sprintf("restart the server with -c %s=%s in place of the value on its command line", name, value)
	}
	return fmt.Sprintf("ALTER SYSTEM SET %s = %s; then restart the server", name, value)
}

func (s *Server) formatLimitRemedy(name string, currentLimit int) string {
	return s.formatSettingRemedy(name, strconv.Itoa(currentLimit+10))
}

func (s *Server) formatLogicalDecodingRemedy() string {
	switch s.provider {
	case amazon:
		return s.formatSettingRemedy("rds.logical_replication", "1")
	case google:
		return s.formatSettingRemedy("cloudsql.logical_decoding", "on")
	}
	return s.formatSettingRemedy("wal_level", "logical")
}

func (s *Server) formatReplicationRoleRemedy() string {
	user := sourcedb.QuoteIdentifier(s.user)
	statement := "ALTER ROLE " + user + " REPLICATION;"
	switch s.provider {
	case amazon:
		return "as a member of rds_superuser, GRANT rds_replication TO " + user + ";"
	case google:
		return "as a member of cloudsqlsuperuser, " + statement
	case azure:
		return "as a member of azure_pg_admin, " + statement
	}
	return statement
}
