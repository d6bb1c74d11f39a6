package envelopetest

import (
	"strconv"
	"strings"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/connect"
)

// NewOrdersSchema returns the schema of a typical table, with two converted timestamps.
func NewOrdersSchema() *envelope.RecordSchema {
	row := NewStructSchema("shop.public.orders.Value")
	row.Optional = true
	for i, column := range strings.Fields("id:int8 customer_id:int4 status:text amount:numeric " +
		"weight:float8? paid:bool ref:uuid note:text? created_at:timestamptz shipped_at:timestamp?") {
		name, typ, _ := strings.Cut(column, ":")
		typ, optional := strings.CutSuffix(typ, "?")
		origin := NewUnsizedOrigin(typ)
		if typ == "numeric" {
			origin.Size = 12
			origin.Scale = 2
		}
		s := connect.NewColumnSchema(origin, connect.Modes{}, connect.Column{Optional: optional})
		if s.Kind == envelope.Instant || s.Kind == envelope.Timestamp {
			s.Zone = "America/Denver"
		}
		row.Fields = append(row.Fields, envelope.Field{Name: name, Schema: s, Attnum: int16(i + 1)})
	}
	return &envelope.RecordSchema{
		Topic: "shop.public.orders",
		Key:   NewStructSchema("shop.public.orders.Key", row.Fields[0]),
		Value: envelope.NewEnvelopeSchema("shop.public.orders", row),
		Table: &envelope.Table{Source: "shop", Database: "sales", Schema: "public", Name: "orders", OID: 16385},
	}
}

// NewOrderRecord returns the insert of row n, in transactions of 100 rows.
func NewOrderRecord(schema *envelope.RecordSchema, n int64) *envelope.Record {
	const denver = -7 * 3600
	commit := 1767225600123456 + n/100*977
	now := 1767225601000000000 + n/500*1234567
	lsn := 24023128 + n*208
	row := []envelope.Value{
		envelope.IntValue(n), envelope.IntValue(n % 100000),
		envelope.StringValue([]string{"new", "paid", "shipped", "returned"}[n%4]),
		envelope.StringValue(strconv.FormatFloat(float64(n*7919%10000000)/100, 'f', 2, 64)),
		envelope.FloatValue(float64(n%100000) / 7), envelope.BoolValue(n%2 == 0),
		envelope.StringValue("c4ca4238-a0b9-2382-0dcc-509a6f75849b"),
		envelope.StringValue("note " + strings.Repeat("eccbc87e4b5ce2fe", 4)),
		envelope.TimeValue(1767225600+n*31, 123000, denver), envelope.TimeValue(1767312000+n*31, 457000, denver),
	}
	source := []envelope.Value{
		envelope.StringValue("3.7.1.Final"), envelope.StringValue("postgresql"), envelope.StringValue("shop"),
		envelope.IntValue(commit / 1000), envelope.StringValue("false"),
		envelope.StringValue("sales"), envelope.StringValue(`["24023119","` + strconv.FormatInt(lsn, 10) + `"]`),
		envelope.IntValue(commit), envelope.IntValue(commit * 1000),
		envelope.StringValue("public"), envelope.StringValue("orders"), envelope.IntValue(750 + n/100),
		envelope.IntValue(lsn), envelope.Null(), envelope.Null(), envelope.Null(),
	}
	return &envelope.Record{
		Schema: schema,
		Key:    envelope.ItemsValue([]envelope.Value{envelope.IntValue(n)}),
		Op:     envelope.OpCreate,
		Position: envelope.Position{
			LSN: envelope.LSN(24023128 + uint64(n/100)), Seq: uint64(n%100+1) * envelope.SeqStep,
		},
		TimeMicros: commit,
		Value: envelope.ItemsValue([]envelope.Value{
			envelope.Null(), envelope.ItemsValue(row), envelope.ItemsValue(source), envelope.Null(),
			envelope.StringValue("c"), envelope.IntValue(now / 1e6), envelope.IntValue(now / 1e3),
			envelope.IntValue(now),
		}),
	}
}
