package preview

import "github.com/walclock/walclock/internal/fingerprint"

// Table is the output of a source connector for one table.
type Table struct {
	Connector string `json:"connector"`
	Table     string `json:"table"`
	// Topic is empty if the pipeline has no broker, or the topic depends on the record.
	Topic   string   `json:"topic,omitempty"`
	Rows    []Row    `json:"rows"`
	Targets []Target `json:"targets"`
}

// Row is a source row, and the records that the connector's transforms produce from it.
type Row struct {
	Before []fingerprint.Cell `json:"before"`
	After  []Record           `json:"after"`
}

// Record is the topic and the row of one output record.
type Record struct {
	Topic string             `json:"topic,omitempty"`
	Row   []fingerprint.Cell `json:"row"`
}

// Target is a table that a sink would write to.
type Target struct {
	Connector string   `json:"connector"`
	Product   string   `json:"product"`
	Table     string   `json:"table"`
	DDL       []string `json:"ddl"`
	// Rows holds the output of the sink's transforms, if it has any.
	Rows [][]fingerprint.Cell `json:"rows,omitempty"`
}
