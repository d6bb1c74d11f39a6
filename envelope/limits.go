package envelope

import (
	"unsafe"

	"github.com/walclock/walclock/internal/errs"
)

// The limits on a schema from any producer. docs/limits.md lists them all.
const (
	MaxDepth  = 64
	MaxFields = 1 << 15 // in all of its structs together
	// MaxSharedNameBytes limits a namespace or prefix, which a schema states once and many names then repeat.
	MaxSharedNameBytes = 1 << 10
	// MaxSchemaBytes bounds the text of an Avro schema, or of the schema in an external producer's JSON.
	MaxSchemaBytes = 2 << 20
)

// The limits on a key or a value that is read from Kafka.
const (
	ValueSize        = int(unsafe.Sizeof(Value{}))
	MaxItems         = 1 << 23
	MaxExpandedBytes = 256 << 20
)

// MaxItemCount returns the maximum number of items that may be decoded from data.
func MaxItemCount(data []byte) int { return min(8*len(data)+2*MaxFields, MaxItems) }

// MaxDecodedBytes returns the maximum size to which data may expand. Each element of an array can repeat its schema's
// names, symbols and defaults, and a decimal's scale can add thousands of zeros.
func MaxDecodedBytes(data []byte) int { return min(256*len(data)+16<<20, MaxExpandedBytes) }

// NewDepthError returns the error for nesting deeper than [MaxDepth].
func NewDepthError() *errs.FatalError {
	return errs.RecordNestingTooDeep.Errorf("values are nested more than %d deep", MaxDepth).
		WithRemedy("flatten them, or send the inner part as a string")
}

// NewFieldCountError returns the error for more than [MaxFields] fields.
func NewFieldCountError() *errs.FatalError {
	return errs.RecordTooManyFields.Errorf("a record has more than %d fields", MaxFields).
		WithRemedy("send data that is keyed by its values as a string or a map")
}

// NewSchemaSizeError returns the error for a schema larger than [MaxSchemaBytes].
func NewSchemaSizeError() *errs.FatalError {
	return errs.RecordSchemaTooLarge.Errorf("the schema is larger than %d MiB", MaxSchemaBytes>>20).
		WithRemedy("split the record, or shorten the schema's texts")
}

// NewValueSizeError returns the error for data that exceeds [MaxItemCount] or [MaxDecodedBytes].
func NewValueSizeError() *errs.FatalError {
	return errs.RecordValueTooLarge.Errorf(
		"the data has more than %d items, or would take hundreds of times its size in memory", MaxItems).
		WithRemedy("split its arrays over several records")
}

// SchemaMemoryBudget tracks the memory of the schemas that a cache references. Each record without a table may have a
// new schema, of any size.
type SchemaMemoryBudget struct{ bytes int }

// AddAndCheckOverflow adds the size of a schema that is about to be cached, and reports whether the cache must be
// cleared first.
func (r *SchemaMemoryBudget) AddAndCheckOverflow(schema *RecordSchema) bool {
	const maxBytes = 32 << 20
	if schema.Table != nil {
		return false
	}
	size := schema.Key.estimateBytes() + schema.Value.estimateBytes()
	r.bytes += size
	if r.bytes <= maxBytes {
		return false
	}
	r.bytes = size
	return true
}

// The limits of PostgreSQL's numeric, which bound the time and memory needed to decode an external producer's decimal.
const (
	MaxScale          = 16383
	MaxDecimalLength  = 131072 + MaxScale + 2
	MaxUnscaledLength = 64 << 10
)
