package transforms

const (
	kafkaTransformPrefix    = "org.apache.kafka.connect.transforms."
	debeziumTransformPrefix = "io.debezium.transforms."
)

// upstreamCase is a list of transforms with its own table. In its text, TABLE_ is replaced by that table and PREFIX by
// the connector's topic.prefix.
type upstreamCase struct {
	table string
	steps []step
	// sql creates and changes the table. If it is empty, defaultCaseSQL is used.
	sql string
	// differences converts the upstream records to walclock's. It holds pairs of a regular expression and its
	// replacement.
	differences []string
}

const defaultCaseSQL = `
	CREATE TABLE TABLE_ (id int PRIMARY KEY, name text NOT NULL, note varchar(40), amount numeric(8,2), ratio float8,
		big bigint, paid boolean, data bytea, tags text[], day date, seen timestamptz, local timestamp(3),
		clock timetz, digits text);
	ALTER TABLE TABLE_ REPLICA IDENTITY FULL;
	INSERT INTO TABLE_ VALUES
		(1, 'Zoë', 'first', 12.50, 2.75, 1615566394751, true, '\x010203', '{a,b}', '2024-02-29',
			'2024-07-01 11:15:30.123456Z', '2018-01-02 16:00:10.123', '11:55:30+00', '42'),
		(2, 'blank', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
	UPDATE TABLE_ SET note = 'second', ratio = -1e-7, seen = '1969-12-31 23:59:59.999999Z' WHERE id = 1;
	DELETE FROM TABLE_ WHERE id = 1`

const outboxSQL = `
	CREATE TABLE TABLE_ (id uuid PRIMARY KEY, aggregatetype text NOT NULL, aggregateid text NOT NULL,
		type text NOT NULL, n int, payload jsonb);
	INSERT INTO TABLE_ VALUES
		('00000000-0000-0000-0000-000000000001', 'order', '7', 'Created', 1,
			'{"id": 7, "lines": [{"sku": "a", "price": 1.5}], "gift": false, "note": null}'),
		('00000000-0000-0000-0000-000000000002', 'customer', '8', 'Left', NULL, NULL);
	UPDATE TABLE_ SET type = 'Changed';
	DELETE FROM TABLE_`

// timestampSampleSQL inserts timestamps that span 170 years, and every day around five year boundaries.
const timestampSampleSQL = `
	CREATE TABLE TABLE_ (id serial PRIMARY KEY, at bigint);
	INSERT INTO TABLE_ (at) SELECT -2000000000000 + n * 53691234567 FROM generate_series(0, 100) n
		UNION ALL SELECT extract(epoch FROM make_date(y, 12, 24) + d)::bigint * 1000 FROM generate_series(2020, 2024) y,
			generate_series(0, 15) d`

var (
	unwrapStep  = step{debeziumTransformPrefix + "ExtractNewRecordState", "delete.tombstone.handling.mode=drop"}
	rewriteStep = step{debeziumTransformPrefix + "ExtractNewRecordState", "delete.tombstone.handling.mode=rewrite"}
)

func newUnwrapSteps(mode string, keys ...string) []step {
	return []step{
		append(step{debeziumTransformPrefix + "ExtractNewRecordState", "delete.tombstone.handling.mode=" + mode},
			keys...),
	}
}

func newOutboxStep(keys ...string) step {
	return append(step{
		debeziumTransformPrefix + "outbox.EventRouter", "route.topic.replacement=PREFIX.public.TABLE_.${routedByValue}",
	}, keys...)
}

func newTimestampStep(keys ...string) step {
	return append(step{kafkaTransformPrefix + "TimestampConverter$Value"}, keys...)
}

var upstreamCases = []upstreamCase{
	{
		table: "zone",
		steps: []step{{debeziumTransformPrefix + "TimezoneConverter", "converted.timezone=Pacific/Easter"}},
		sql: `CREATE TABLE TABLE_ (id serial PRIMARY KEY, seen timestamptz);
			INSERT INTO TABLE_ (seen) VALUES ('2011-01-11 16:40:30.12Z'), ('2024-07-01 00:00Z'), ('1880-01-01 00:00Z'),
				(NULL)`,
	},
	{
		table: "zone_after",
		steps: []step{
			{
				debeziumTransformPrefix + "TimezoneConverter", "converted.timezone=+05:30",
				"include.list=topic:PREFIX.public.TABLE_:after.seen,PREFIX.public.TABLE_:before.clock",
			},
		},
	},
	{
		table: "zone_source",
		steps: []step{
			{
				debeziumTransformPrefix + "TimezoneConverter", "converted.timezone=-03:00",
				"include.list=TABLE_:source.ts_ms,TABLE_:source.ts_ns",
			},
		},
	},
	{
		table: "zone_exclude",
		steps: []step{
			{
				debeziumTransformPrefix + "TimezoneConverter", "converted.timezone=+05:30",
				"exclude.list=source:TABLE_:local",
			},
		},
	},
	{
		table: "zone_less",
		steps: []step{
			{
				debeziumTransformPrefix + "TimezoneConverter", "converted.timezone=+05:30",
				"include.list=source:TABLE_:local",
			},
		},
		differences: []string{`"local":1514889010123`, `"local":1514928610123`}, // 16:00 becomes 21:30, not 10:30
	},

	{table: "unwrap", steps: []step{{debeziumTransformPrefix + "ExtractNewRecordState"}}},
	{table: "unwrap_tombstone", steps: newUnwrapSteps("delete-to-tombstone", "add.headers=op")},
	{
		table: "unwrap_drop",
		steps: newUnwrapSteps("drop", "add.fields=op,table,source.schema,source.ts_ms:at,txId,total_order,nothing*",
			"add.fields.prefix=_"),
	},
	{
		table: "unwrap_rewrite",
		steps: newUnwrapSteps("rewrite", "add.fields=op", "add.headers=db,source.txId,op:verb,xmin"),
	},
	{table: "unwrap_both", steps: newUnwrapSteps("rewrite-with-tombstone", "add.headers=op,table")},
	{
		table: "unwrap_route",
		steps: append(newUnwrapSteps("rewrite", "route.by.field=name"), step{
			kafkaTransformPrefix + "RegexRouter", "regex=(.).*", "replacement=PREFIX.public.TABLE_.$1",
			"predicate=bare",
		}),
	},
	{
		table: "unwrap_defaults", steps: newUnwrapSteps("rewrite", "replace.null.with.default=true"),
		sql: `CREATE TABLE TABLE_ (id int PRIMARY KEY, n int DEFAULT 7); INSERT INTO TABLE_ VALUES (1, NULL), (2, 3)`,
	},

	{
		table: "regex",
		steps: []step{
			{
				kafkaTransformPrefix + "RegexRouter", `regex=(?<all>([^.]+)\.(\p{Lower}+)\..*)`,
				"replacement=${all}.$3_x",
			},
		},
	},
	{
		table: "logical",
		steps: []step{
			{
				debeziumTransformPrefix + "ByLogicalTableRouter", "topic.regex=(.*)", "topic.replacement=$1.all-shards",
				"schema.name.adjustment.mode=avro",
			},
		},
	},
	{table: "logical_key", steps: []step{{
		debeziumTransformPrefix + "ByLogicalTableRouter", "topic.regex=(.*)", "topic.replacement=$1.all-shards",
		"schema.name.adjustment.mode=avro_unicode",
		"key.field.name=shard", `key.field.regex=.*\.(.*)`, "key.field.replacement=$1",
	}}},
	{
		table: "logical_plain",
		steps: []step{
			{
				debeziumTransformPrefix + "ByLogicalTableRouter", "topic.regex=(.*)", "topic.replacement=$1.all",
				"key.enforce.uniqueness=false",
			},
		},
	},
	{
		table: "dated",
		sql:   outboxSQL,
		steps: []step{
			newOutboxStep(),
			{
				kafkaTransformPrefix + "TimestampRouter", "topic.format=${topic}.${timestamp}.${timestamp}",
				"timestamp.format=G'x'",
			},
		},
	},

	{
		table: "time_string",
		steps: []step{
			unwrapStep, newTimestampStep("field=big", "target.type=string", "format=yyyy-MM-dd'T'HH:mm:ss.SSSXXX"),
			newTimestampStep("field=local", "target.type=string", "format=d MMM yy"),
		},
	},
	{
		table: "time_types",
		steps: []step{
			unwrapStep, newTimestampStep("field=big", "target.type=Timestamp"),
			newTimestampStep("field=local", "target.type=Date"),
		},
	},
	{
		table: "time_of_day",
		steps: []step{
			unwrapStep, newTimestampStep("field=local", "target.type=Time"),
			newTimestampStep("field=big", "target.type=Timestamp", "unix.precision=microseconds"),
			newTimestampStep("field=big", "target.type=unix", "unix.precision=seconds"),
		},
	},
	{
		table: "time_key",
		steps: []step{
			{kafkaTransformPrefix + "Cast$Key", "spec=id:int64"},
			{kafkaTransformPrefix + "ExtractField$Key", "field=id"},
			{kafkaTransformPrefix + "TimestampConverter$Key", "target.type=Timestamp", "unix.precision=seconds"},
		},
	},
	{
		table: "time_letters",
		sql:   timestampSampleSQL,
		steps: []step{
			unwrapStep,
			newTimestampStep("field=at", "target.type=string",
				"format=G y yy yyyy Y YY M MM MMM MMMM LL w ww W D DDD d dd F E "+
					"EEEE u a H HH k K h hh m mm s ss SSS z Z X XX XXX 'o''clock' ''"),
		},
	},
	{table: "time_round_trip", sql: timestampSampleSQL, steps: []step{
		unwrapStep, newTimestampStep("field=at", "target.type=string", "format=EEE, d MMMM yyyy h:mm:ss.SSS a Z"),
		newTimestampStep("field=at", "target.type=Timestamp", "format=EEE, d MMMM yyyy h:mm:ss.SSS a Z"),
		newTimestampStep("field=at", "target.type=string", "format=yyyyDDDkkmmssSSS"),
		newTimestampStep("field=at", "target.type=unix", "format=yyyyDDDkkmmssSSS"),
	}},
	{
		table: "time_offsets",
		steps: []step{
			unwrapStep, newTimestampStep("field=at", "target.type=Timestamp", "format=yyyy-MM-dd HH:mm:ssXXX"),
		},
		sql: `CREATE TABLE TABLE_ (id serial PRIMARY KEY, at text);
			INSERT INTO TABLE_ (at) VALUES ('2024-3-1 2:03:04+05:30'), ('1969-12-31 23:59:59Z'),
				('2024-02-29 00:00:00-11:00 and more'), (NULL)`,
	},

	{
		table: "extract",
		steps: []step{
			{kafkaTransformPrefix + "ExtractField$Key", "field=id"},
			{kafkaTransformPrefix + "ExtractField$Value", "field=after"},
		},
	},
	{
		table: "extract_path",
		steps: []step{
			rewriteStep, {kafkaTransformPrefix + "ExtractField$Value", "field=`amount`", "field.syntax.version=V2"},
		},
	},
	{
		table: "extract_nested",
		steps: []step{{kafkaTransformPrefix + "ExtractField$Value", "field=source.table", "field.syntax.version=V2"}},
	},
	{table: "rekey", steps: []step{rewriteStep, {kafkaTransformPrefix + "ValueToKey", "fields=name,amount"}}},
	{
		table: "replace",
		steps: []step{
			rewriteStep,
			{kafkaTransformPrefix + "ReplaceField$Value", "exclude=note,nothing*", "renames=name:title,day:on"},
			{kafkaTransformPrefix + "ReplaceField$Key", "renames=id:key"},
		},
	},
	{
		table: "replace_envelope",
		steps: []step{{kafkaTransformPrefix + "ReplaceField$Value", "include=op,after,before", "exclude=before"}},
	},
	{table: "insert", steps: []step{
		unwrapStep,
		{
			kafkaTransformPrefix + "InsertField$Value", "topic.field=topic!", "partition.field=part?",
			"static.field=shop",
			"static.value=north",
		},
		{kafkaTransformPrefix + "InsertField$Key", "static.field=shop!", "static.value=north"},
	}},
	{
		table: "mask",
		steps: []step{
			unwrapStep,
			{kafkaTransformPrefix + "MaskField$Value", "fields=name,note,ratio,big,paid,tags,day,local,nothing*"},
		},
	},
	{
		table: "mask_with",
		steps: []step{
			unwrapStep, {kafkaTransformPrefix + "MaskField$Value", "fields=name,note,ratio,big", "replacement=7"},
		},
	},
	{
		table: "cast_text",
		steps: []step{
			unwrapStep,
			{
				kafkaTransformPrefix + "Cast$Value",
				"spec=id:string,amount:string,ratio:string,paid:string,data:string,day:string,seen:string,local:string",
			},
		},
	},
	{
		table: "cast_numbers",
		steps: []step{
			unwrapStep,
			{
				kafkaTransformPrefix + "Cast$Value",
				"spec=id:int8,amount:float64,ratio:int32,big:float64,paid:int16,day:int64,digits:int64,nothing*:int8",
			},
		},
	},
	{
		table: "cast_more",
		steps: []step{
			unwrapStep,
			{kafkaTransformPrefix + "Cast$Value", "spec=id:boolean,amount:int32,ratio:boolean,digits:float32"},
			{kafkaTransformPrefix + "ExtractField$Key", "field=id"},
			{kafkaTransformPrefix + "Cast$Key", "spec=string"},
		},
	},
	{
		table: "flatten",
		steps: []step{
			{kafkaTransformPrefix + "ReplaceField$Value", "include=before,after,op"},
			{kafkaTransformPrefix + "Flatten$Value", "delimiter=_"},
			{kafkaTransformPrefix + "Flatten$Key"},
		},
	},
	{table: "flatten_row", steps: []step{unwrapStep, {kafkaTransformPrefix + "Flatten$Value"}}},

	{table: "outbox", sql: outboxSQL, steps: []step{newOutboxStep()}},
	{
		table: "outbox_placed", sql: outboxSQL,
		steps: []step{
			newOutboxStep("table.fields.additional.placement=type:header:kind,n:header,type:envelope,n:envelope:number",
				"table.field.event.key=id"),
		},
		// The upstream router names every schema after the first event's topic.
		differences: []string{`order(\.Value"},"payload":{"payload":null)`, "customer$1"},
	},
	{
		table: "outbox_empty",
		sql:   outboxSQL,
		steps: []step{newOutboxStep("route.tombstone.on.empty.payload=true", "route.by.field=type")},
	},
	{
		table:       "outbox_json",
		sql:         outboxSQL,
		steps:       []step{newOutboxStep("table.expand.json.payload=true", "table.json.payload.null.behavior=ignore")},
		differences: []string{`"int32"`, `"int64"`, `,"name":"payload[^"]*"`, ""},
	},

	{table: "no_tombstones", steps: []step{{kafkaTransformPrefix + "Filter", "predicate=tombstone"}}},
}
