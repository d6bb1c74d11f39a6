package envelope

// The indexes of an envelope's fields, and how many there are.
const (
	EnvelopeBefore = iota
	EnvelopeAfter
	EnvelopeSource
	EnvelopeTransaction
	EnvelopeOp
	EnvelopeTsMs
	EnvelopeTsUs
	EnvelopeTsNs
	EnvelopeFieldCount
)

// The indexes of the source block's fields, and how many there are.
const (
	SourceVersion = iota
	SourceConnector
	SourceName
	SourceTsMs
	SourceSnapshot
	SourceDB
	SourceSequence
	SourceTsUs
	SourceTsNs
	SourceSchema
	SourceTable
	SourceTxID
	SourceLSN
	SourceXmin
	SourceOrigin
	SourceOriginLSN
	SourceFieldCount
)

// SourceBlock is the schema of an envelope's source field. Its snapshot field is "false" for a streamed change.
var SourceBlock = &Schema{
	Kind: Struct, Type: TypeStruct, Name: "io.debezium.connector.postgresql.Source", Version: 1, Fields: []Field{
		SourceVersion:   NewRequiredField("version", TypeString),
		SourceConnector: NewRequiredField("connector", TypeString),
		SourceName:      NewRequiredField("name", TypeString),
		SourceTsMs:      NewRequiredField("ts_ms", TypeInt64),
		SourceSnapshot: {Name: "snapshot", Schema: &Schema{
			Kind: Text, Type: TypeString, Name: NameEnum, Version: 1, Optional: true, Default: StringValue("false"),
			Parameters: []Parameter{
				{
					ParameterAllowed,
					"true,first,first_in_data_collection,last_in_data_collection,last,false,incremental",
				},
			},
		}},
		SourceDB:        NewRequiredField("db", TypeString),
		SourceSequence:  NewOptionalField("sequence", TypeString),
		SourceTsUs:      NewOptionalField("ts_us", TypeInt64),
		SourceTsNs:      NewOptionalField("ts_ns", TypeInt64),
		SourceSchema:    NewRequiredField("schema", TypeString),
		SourceTable:     NewRequiredField("table", TypeString),
		SourceTxID:      NewOptionalField("txId", TypeInt64),
		SourceLSN:       NewOptionalField("lsn", TypeInt64),
		SourceXmin:      NewOptionalField("xmin", TypeInt64),
		SourceOrigin:    NewOptionalField("origin", TypeString),
		SourceOriginLSN: NewOptionalField("origin_lsn", TypeInt64),
	},
}

// TransactionBlock is the schema of an envelope's transaction field.
var TransactionBlock = &Schema{
	Kind: Struct, Type: TypeStruct, Name: "event.block", Version: 1, Optional: true, Fields: []Field{
		NewRequiredField("id", TypeString),
		NewRequiredField("total_order", TypeInt64),
		NewRequiredField("data_collection_order", TypeInt64),
	},
}

// NewEnvelopeSchema returns the schema of a table's change events. row is the optional struct of before and after,
// which Debezium names topic + ".Value".
func NewEnvelopeSchema(topic string, row *Schema) *Schema {
	return &Schema{Kind: Struct, Type: TypeStruct, Name: topic + ".Envelope", Version: 2, Fields: []Field{
		EnvelopeBefore:      {Name: "before", Schema: row},
		EnvelopeAfter:       {Name: "after", Schema: row},
		EnvelopeSource:      {Name: "source", Schema: SourceBlock},
		EnvelopeTransaction: {Name: "transaction", Schema: TransactionBlock},
		EnvelopeOp:          NewRequiredField("op", TypeString),
		EnvelopeTsMs:        NewOptionalField("ts_ms", TypeInt64),
		EnvelopeTsUs:        NewOptionalField("ts_us", TypeInt64),
		EnvelopeTsNs:        NewOptionalField("ts_ns", TypeInt64),
	}}
}
