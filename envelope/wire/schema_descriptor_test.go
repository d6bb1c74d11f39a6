package wire

import (
	"bytes"
	"encoding/binary"
	"math"
	"testing"

	"github.com/walclock/walclock/envelope"
)

// The first release parses everything after the flags strictly, so a former parent may change only the flags.
func TestSchemaDescriptor_FormerParentChangesOnlyFlags(t *testing.T) {
	marshal := func(parentOID uint32) []byte {
		table := &envelope.Table{Source: "shop", Schema: "public", Name: "orders", OID: 7, DetachedFrom: parentOID}
		return (&schemaDescriptor{table: table}).marshal()
	}
	plain := marshal(0)
	detached := marshal(math.MaxUint32)
	flags, flagsLength := binary.Uvarint(detached)
	if byte(flags) != plain[0] || !bytes.Equal(detached[flagsLength:], plain[1:]) {
		t.Errorf("descriptor is %x, expected %x with only upper flags added", detached, plain)
	}
	parsed, err := parseSchemaDescriptor(detached, new(envelope.Arena))
	if err != nil || parsed.table.DetachedFrom != math.MaxUint32 {
		t.Errorf("parsed table is %+v with error %v, expected DetachedFrom %d", parsed.table, err, math.MaxUint32)
	}
}
