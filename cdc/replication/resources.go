package replication

import (
	"context"
	"fmt"

	"github.com/walclock/walclock/cdc/catalog"
	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/cdc/sourcedb"
	"github.com/walclock/walclock/internal/pgclient"
)

// Resources is what a connector has on its source.
type Resources struct {
	HasSlot bool
	// RetainedWAL is the amount of WAL that the slot retains, with its unit.
	RetainedWAL string
	// OwnsPublication is true if walclock has created the publication.
	HasPublication, OwnsPublication bool
	// OtherSlots names the database's other slots that may read the publication.
	OtherSlots []string
}

// FindResources changes nothing. It returns [ErrSlotInUse] if a process reads the slot.
func FindResources(ctx context.Context, config settings.Config) (resources Resources, err error) {
	err = settings.NewDialer(&config).WithConnection(ctx, func(conn *sourcedb.Conn) error {
		slots, err := querySlots(ctx, conn, "")
		if err != nil {
			return err
		}
		var name string
		var isOwned bool
		isOwnedByName := map[string]bool{}
		const query = "SELECT pubname, coalesce(obj_description(oid, 'pg_publication') = $1, false) FROM pg_publication"
		err = conn.ForEachRow(ctx, query, []any{catalog.PublicationComment}, []any{&name, &isOwned}, func() {
			isOwnedByName[name] = isOwned
		})
		if err != nil {
			return fmt.Errorf("read pg_publication: %w", err)
		}
		resources.OwnsPublication, resources.HasPublication = isOwnedByName[config.Publication]
		for _, slot := range slots {
			// A slot does not record its publication. It is assumed to read the one with its own name, if that exists.
			_, hasSameNamePublication := isOwnedByName[slot.Name]
			mayReadPublication := slot.Name == config.Publication || !hasSameNamePublication
			switch {
			case !slot.IsInCurrentDatabase || slot.Plugin != "pgoutput":
			case slot.Name == config.Slot && !slot.IsIdle():
				return ErrSlotInUse
			case slot.Name == config.Slot:
				resources.HasSlot = true
				resources.RetainedWAL = slot.RetainedSize
			case resources.HasPublication && mayReadPublication && !slot.IsTemporary:
				resources.OtherSlots = append(resources.OtherSlots, slot.Name)
			}
		}
		return nil
	})
	return resources, err
}

// DropSlot drops the connector's slot once no process reads it.
func DropSlot(ctx context.Context, config settings.Config) error {
	return settings.NewDialer(&config).WithConnection(ctx, func(conn *sourcedb.Conn) error {
		return Slot{Conn: conn, Name: config.Slot}.DropWhenIdle(ctx)
	})
}

// RemoveSlot drops the connector's slot without waiting. It returns [ErrSlotInUse] if a process reads it.
func RemoveSlot(ctx context.Context, config settings.Config) error {
	return settings.NewDialer(&config).WithConnection(ctx, func(conn *sourcedb.Conn) error {
		ctx, cancel := context.WithTimeout(ctx, conn.Timeout)
		defer cancel()
		err := Slot{Conn: conn, Name: config.Slot}.drop(ctx)
		if pgclient.HasCode(err, pgclient.ObjectInUse) {
			return ErrSlotInUse
		}
		return err
	})
}

// RemovePublication drops the connector's publication.
func RemovePublication(ctx context.Context, config settings.Config) error {
	return settings.NewDialer(&config).WithConnection(ctx, func(conn *sourcedb.Conn) error {
		if err := conn.Exec(ctx, formatDropPublication(config.Publication)); err != nil {
			return fmt.Errorf("drop publication %s: %w", config.Publication, err)
		}
		return nil
	})
}
