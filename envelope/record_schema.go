package envelope

// RecordSchema is the topic, schemas and table that many records share. It is immutable once shared, and a producer of
// records reuses one pointer for as long as its contents are unchanged.
type RecordSchema struct {
	Topic string
	// IsRouted is true if the table's rows are spread over many topics, of which Topic is one.
	IsRouted bool
	// Key and Value are nil when the records have none.
	Key, Value *Schema
	// IsSchemaless is true if the schemas were inferred from the records, so other records may have other fields.
	IsSchemaless bool
	// Table is the table whose rows these are, or nil when they are not rows or their table is not known.
	Table *Table
	// IdentityColumns lists, by [Field.Attnum], the only columns whose old values an update or a delete carries.
	// It is nil when they carry every column, when there are none, and when that is not known.
	IdentityColumns []int16
}

// Table identifies a source table.
type Table struct {
	Source       string // the source connector's topic.prefix
	Database     string
	Schema, Name string
	// OID changes when another table takes this one's name, and with it the meaning of [Field.Attnum]. It is 0 when an
	// external producer wrote the record.
	OID uint32
	// DetachedFrom is the OID of the partitioned table of which this one was a partition, or 0.
	DetachedFrom uint32
}

// String returns the table's qualified name, for messages.
func (t *Table) String() string {
	if t == nil {
		return ""
	}
	return t.Schema + "." + t.Name
}

// Clone returns a copy whose own members may be changed.
func (s *RecordSchema) Clone() *RecordSchema {
	clone := *s
	return &clone
}

// FindImageIndexes returns the indexes of before and after in a Debezium envelope. ok is false for any other value.
func (s *RecordSchema) FindImageIndexes() (before, after int, ok bool) {
	before = s.Value.FieldIndex("before")
	after = s.Value.FieldIndex("after")
	return before, after, before >= 0 && after >= 0 && s.Value.FieldIndex("op") >= 0
}
