package catalog

import (
	"fmt"
	"slices"

	"github.com/walclock/walclock/cdc/sourcedb"
)

// PublicationComment marks a publication that walclock has created. It is stored on the source.
const PublicationComment = "Maintained by walclock"

// Publication is the connector's publication. If it does not exist, the fields are those that it will be created with.
type Publication struct {
	Exists bool
	// IsOwned is true if it has [PublicationComment].
	IsOwned                                       bool
	IsForAllTables, IsViaRoot, HasStoredGenerated bool
	// Operations holds Debezium's letters of the published operations.
	Operations string
	// OptionsXID is the last transaction that set its options.
	OptionsXID sourcedb.XID
	// SchemaMembers maps a schema's OID to the OID of its row in pg_publication_namespace.
	SchemaMembers map[uint32]uint32
	// Members is keyed by table OID.
	Members map[uint32]Member
}

// Member is a row of pg_publication_rel.
type Member struct {
	OID          uint32
	HasRowFilter bool
	// Attnums is the column list, or nil.
	Attnums []int16
}

// WasCreatedByWalclock reports whether the publication exists and has [PublicationComment].
func (p *Publication) WasCreatedByWalclock() bool { return p.Exists && p.IsOwned }

func (p *Publication) includesSchemaOf(r *Relation) bool {
	return p.IsForAllTables || p.SchemaMembers[r.NamespaceOID] != 0
}

// Includes reports whether the publication lists r, its schema or all tables.
func (p *Publication) Includes(r *Relation) bool {
	_, isListed := p.Members[r.OID]
	return isListed || p.includesSchemaOf(r)
}

// Publishes reports whether changes arrive under r's own name.
func (p *Publication) Publishes(r *Relation) bool {
	if p.IsViaRoot {
		return r.IsLogged && p.Includes(r) && !r.HasAncestor(p.Includes)
	}
	return r.IsLogged && !r.IsPartitioned && (p.Includes(r) || r.HasAncestor(p.Includes))
}

// getEffectiveMember returns the row filter and the column list that apply to r.
func (p *Publication) getEffectiveMember(r *Relation) Member {
	if p.includesSchemaOf(r) {
		return Member{}
	}
	return p.Members[r.OID]
}

// PublishesColumn reports whether the changes of r carry column.
func (p *Publication) PublishesColumn(r *Relation, column Attribute) bool {
	if attnums := p.getEffectiveMember(r).Attnums; attnums != nil {
		return slices.Contains(attnums, column.Attnum)
	}
	return column.Generated == "" || column.Generated == "s" && p.HasStoredGenerated
}

// listMembershipIDs identifies each way in which the publication includes r, by the catalog rows that establish it.
// The IDs are stored in the checkpoint, so their format must not change.
func (p *Publication) listMembershipIDs(r *Relation) (ids []string) {
	path := fmt.Sprint(p.OptionsXID)
	if p.IsForAllTables {
		return []string{path}
	}
	for ; r != nil; r = r.Parent {
		if member, isListed := p.Members[r.OID]; isListed {
			ids = append(ids, fmt.Sprintf("%s table %d", path, member.OID))
		}
		if memberOID := p.SchemaMembers[r.NamespaceOID]; memberOID != 0 {
			ids = append(ids, fmt.Sprintf("%s schema %d %d", path, memberOID, r.NamespaceXID))
		}
		path += fmt.Sprintf("/%d", r.AttachXID)
	}
	return ids
}
