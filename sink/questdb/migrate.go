package questdb

import (
	"context"
	"strings"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/migrations"
)

// readMetadataVersion returns the schema version of the metadata tables, or 0 if they do not exist.
func (c *client) readMetadataVersion(ctx context.Context) (int, error) {
	rows, err := c.query(ctx, "SELECT id FROM tables() WHERE table_name = "+quoteLiteral(versionTable))
	if len(rows) == 0 {
		return 0, err
	}
	rows, err = c.queryApplied(ctx, versionTable, "SELECT max(version) FROM "+versionTable)
	if len(rows) == 0 {
		return 0, err
	}
	version := int(rows[0][0].parseInt())
	return version, envelope.CheckVersion("target's metadata schema", version, len(migrations.ListScripts("questdb")))
}

func (c *client) migrateMetadata(ctx context.Context) error {
	scripts := migrations.ListScripts("questdb")
	version, err := c.readMetadataVersion(ctx)
	for ; err == nil && version < len(scripts); version++ {
		for statement := range strings.SplitSeq(strings.TrimSuffix(scripts[version], ";\n"), ";\n") {
			if err := c.execDDL(ctx, statement); err != nil {
				return err
			}
		}
		err = c.postLines(ctx, appendMetadataLine(nil, versionTable, newIntField("version", int64(version+1))))
	}
	return err
}

func (c *client) checkServer(ctx context.Context) error {
	rows, err := c.query(ctx, "SELECT DISTINCT name FROM functions() WHERE name = 'views'")
	if err != nil {
		return err
	}
	if len(rows) == 0 {
		return errs.QuestDBVersionUnsupported.Errorf("QuestDB at %s has no views", c.addr).
			WithRemedy("upgrade it to 9.3 or later")
	}
	_, err = c.readMetadataVersion(ctx)
	return err
}
