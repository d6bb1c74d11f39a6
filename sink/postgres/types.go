package postgres

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/relational"
)

const (
	moneyOID, moneyArrayOID = 790, 791

	noModifier = -1
	// modifierBias is VARHDRSZ, which is added to the type modifiers of strings and numerics.
	modifierBias = 4
	// Money is stored as a count of the smallest unit, so the same count is another amount under another scale.
	moneyPrecision, sourceMoneyScale = 19, 2
)

const findTypeQuery = `SELECT t.oid, typarray FROM pg_type t JOIN pg_namespace n ON n.oid = typnamespace
	WHERE %s IN (nspname || '.' || typname, quote_ident(nspname) || '.' || quote_ident(typname))
		AND typisdefined AND typtype <> 'p' AND has_schema_privilege(n.oid, 'USAGE')
		AND NOT EXISTS (SELECT FROM pg_class WHERE oid = typrelid AND relkind <> 'c')`

const describeTypeQuery = `SELECT format_type(oid, %d), format_type(oid, -1), typname, typbasetype, typtypmod,
		CASE typcategory WHEN 'A' THEN typelem END
	FROM pg_type WHERE oid = %d`

type typeKey struct {
	oid      uint32
	modifier int
}

// typeOIDs holds the OIDs of a type and of its array type. Each is 0 if the target lacks it.
type typeOIDs struct{ scalar, array uint32 }

// typeMapper implements [relational.TypeMapper], and caches the target's types.
type typeMapper struct {
	executor   *executor
	server     serverInfo
	types      map[typeKey]*driver.ColumnType
	oidsByName map[string]typeOIDs
}

func newTypeMapper(executor *executor, server serverInfo) *typeMapper {
	return &typeMapper{
		executor:   executor,
		server:     server,
		types:      map[typeKey]*driver.ColumnType{},
		oidsByName: map[string]typeOIDs{},
	}
}

// MapColumnType returns the source column's type if the target has it, and otherwise text or text[].
func (m *typeMapper) MapColumnType(
	ctx context.Context, _ *driver.RowSchema, column driver.Column,
) (*driver.ColumnType, error) {
	schema := column.Schema
	isArray := schema.Kind == envelope.Array && !schema.Elem.IsUntyped && schema.Elem.Kind < envelope.Array
	if isArray {
		schema = schema.Elem
	}
	origin := relational.SourceType(schema)
	if origin.Type == "money" && m.server.moneyScale != sourceMoneyScale {
		origin = envelope.Origin{Type: "numeric", Size: moneyPrecision, Scale: sourceMoneyScale}
	}
	oids, err := m.findType(ctx, origin.Type)
	if err != nil {
		return nil, err
	}
	key := typeKey{oid: oids.scalar, modifier: m.encodeModifier(origin)}
	fallback := typeKey{oid: pgtype.TextOID, modifier: noModifier}
	if isArray {
		key.oid = oids.array
		fallback.oid = pgtype.TextArrayOID
	}
	if key.oid == 0 {
		key = fallback
	}
	return m.describeType(ctx, key)
}

// findType looks up the source type name in the target.
func (m *typeMapper) findType(ctx context.Context, name string) (typeOIDs, error) {
	oids, isCached := m.oidsByName[name]
	isBuiltIn := !strings.Contains(name, ".")
	// The values of regclass and the other object identifier types name objects of the source.
	if isCached || isBuiltIn && strings.HasPrefix(name, "reg") {
		return oids, nil
	}
	qualifiedName := name
	if isBuiltIn {
		qualifiedName = "pg_catalog." + strings.Trim(name, `"`)
	}
	rows, err := m.executor.Query(ctx, fmt.Sprintf(findTypeQuery, quoteLiteral(qualifiedName)))
	if err != nil {
		return oids, err
	}
	if len(rows) > 0 {
		oids = typeOIDs{scalar: parseOID(rows[0][0]), array: parseOID(rows[0][1])}
	}
	m.oidsByName[name] = oids
	return oids, nil
}

// encodeModifier returns origin's size and scale as an atttypmod, or noModifier if the target does not support them.
func (m *typeMapper) encodeModifier(origin envelope.Origin) int {
	if origin.Size == envelope.Unsized {
		return noModifier
	}
	switch origin.Type {
	case "varchar", "bpchar":
		return origin.Size + modifierBias
	case "bit", "varbit", "time", "timetz", "timestamp", "timestamptz":
		return origin.Size
	case "numeric":
		isScaleSupported := m.server.majorVersion >= 15 || 0 <= origin.Scale && origin.Scale <= origin.Size
		if origin.Size <= 1000 && isScaleSupported {
			return origin.Size<<16 | origin.Scale&0x7ff + modifierBias
		}
	}
	return noModifier
}

// describeType returns a cached type, which the caller must not modify.
func (m *typeMapper) describeType(ctx context.Context, key typeKey) (*driver.ColumnType, error) {
	if cached := m.types[key]; cached != nil {
		return cached, nil
	}
	rows, err := m.executor.Query(ctx, fmt.Sprintf(describeTypeQuery, key.modifier, key.oid))
	if err != nil {
		return nil, err
	}
	if len(rows) == 0 {
		return nil, fmt.Errorf("the target's type with OID %d was dropped concurrently", key.oid)
	}
	row := rows[0]
	t := newBuiltInType(key)
	t.Base = driver.BaseType{OID: key.oid, Name: row[1]}
	t.HasInexactCollation = t.IsPadded || row[2] == "citext"
	t.HasOtherMoneyScale = (key.oid == moneyOID || key.oid == moneyArrayOID) && m.server.moneyScale != sourceMoneyScale
	domainBaseOID := parseOID(row[3])
	elementOID := parseOID(row[5])
	if domainBaseOID != 0 {
		baseType, err := m.describeType(ctx, typeKey{oid: domainBaseOID, modifier: parseInt(row[4])})
		if err != nil {
			return nil, err
		}
		*t = *baseType
	} else if elementOID != 0 {
		t.Class = driver.ClassArray
		t.Elem, err = m.describeType(ctx, typeKey{oid: elementOID, modifier: key.modifier})
		if err != nil {
			return nil, err
		}
	}
	t.SQL = row[0]
	m.types[key] = t
	return t, nil
}

// The limits of PostgreSQL's date and timestamp types, in Unix seconds.
const (
	minTime      = -210866803200
	maxTimestamp = 9224318015999
	maxDate      = 185331706992000
)

func newBuiltInType(key typeKey) *driver.ColumnType {
	unbiased := max(0, key.modifier-modifierBias)
	fraction := key.modifier
	if fraction == noModifier {
		fraction = 6
	}
	switch key.oid {
	case pgtype.BoolOID:
		return &driver.ColumnType{Class: driver.ClassBoolean}
	case pgtype.Int2OID:
		return relational.NewIntegerType("", 16, false)
	case pgtype.Int4OID:
		return relational.NewIntegerType("", 32, false)
	case pgtype.Int8OID:
		return relational.NewIntegerType("", 64, false)
	case pgtype.Float4OID:
		return &driver.ColumnType{Class: driver.ClassFloat, Bits: 32}
	case pgtype.Float8OID:
		return &driver.ColumnType{Class: driver.ClassFloat, Bits: 64}
	case pgtype.NumericOID:
		if key.modifier == noModifier {
			return &driver.ColumnType{Class: driver.ClassDecimal, IntegerDigits: 131072, Scale: 16383}
		}
		scale := (unbiased&0x7ff ^ 0x400) - 0x400
		return &driver.ColumnType{Class: driver.ClassDecimal, IntegerDigits: unbiased>>16 - scale, Scale: scale}
	case pgtype.TextOID, pgtype.VarcharOID, pgtype.BPCharOID:
		return &driver.ColumnType{Class: driver.ClassText, MaxChars: unbiased, IsPadded: key.oid == pgtype.BPCharOID}
	case pgtype.NameOID:
		return &driver.ColumnType{Class: driver.ClassText, MaxBytes: 63}
	case pgtype.ByteaOID:
		return &driver.ColumnType{Class: driver.ClassBytes}
	case pgtype.JSONOID, pgtype.JSONBOID:
		return &driver.ColumnType{Class: driver.ClassJSON}
	case pgtype.DateOID:
		return &driver.ColumnType{Class: driver.ClassDate, Min: minTime, Max: maxDate}
	case pgtype.TimeOID:
		return &driver.ColumnType{Class: driver.ClassTime, Scale: fraction}
	case pgtype.TimestampOID:
		return &driver.ColumnType{Class: driver.ClassTimestamp, Min: minTime, Max: maxTimestamp, Scale: fraction}
	case pgtype.TimestamptzOID:
		return &driver.ColumnType{Class: driver.ClassInstant, Min: minTime, Max: maxTimestamp, Scale: fraction}
	}
	return &driver.ColumnType{}
}
