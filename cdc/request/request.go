package request

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	"github.com/walclock/walclock/cdc/catalog"
	"github.com/walclock/walclock/cdc/pgoutput"
	"github.com/walclock/walclock/cdc/replication"
	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/cdc/sourcedb"
	"github.com/walclock/walclock/envelope"
)

// MessagePrefix is the prefix of the logical decoding messages that hold requests.
const MessagePrefix = "walclock"

// The versions of a message's content.
const (
	// tablesVersion is a Request for whole tables.
	tablesVersion = 1
	// keysVersion is a Request with Keys or IsCheckpoint.
	keysVersion = 2
	// signedVersion is a signedRequest, which wraps either.
	signedVersion = 3
)

// Request is a snapshot or checkpoint request to the reader of a slot.
type Request struct {
	Version int    `json:"version"`
	Slot    string `json:"slot"`
	// Tables is empty for all tables.
	Tables []catalog.TableName `json:"tables,omitempty"`
	// Keys, unless empty, limits the snapshot of the only table to those rows. A key without a row produces a delete.
	Keys [][]string `json:"keys,omitempty"`
	// IsCheckpoint requests no snapshot, but a checkpoint as soon as the stream reaches the request.
	IsCheckpoint bool `json:"checkpoint,omitempty"`
}

// IncludesTable reports whether r requests a snapshot of the table.
func (r Request) IncludesTable(name catalog.TableName) bool {
	return !r.IsCheckpoint && (len(r.Tables) == 0 || slices.Contains(r.Tables, name))
}

// Peek returns the authentic requests in the slot above afterLSN, without consuming them. A source that fails on a
// re-snapshot would never reach them in the stream.
func Peek(
	ctx context.Context, conn *sourcedb.Conn, config *settings.Config, key Key, afterLSN envelope.LSN,
) (requests Backlog, err error) {
	slot := replication.Slot{Conn: conn, Name: config.Slot}
	if _, err := slot.WaitUntilIdle(ctx); err != nil {
		return nil, err
	}
	const query = `SELECT data, xid FROM pg_logical_slot_peek_binary_changes($1, NULL, NULL,
			'proto_version', '1', 'publication_names', $2, 'messages', 'true')
		WHERE get_byte(data, 0) = ascii('M') AND lsn - '0/0' > $3::int8`
	// There is no timeout, since the server decodes the slot's whole backlog.
	rows, _ := conn.Raw.Query(ctx, query, config.Slot, sourcedb.QuoteIdentifier(config.Publication), uint64(afterLSN))
	var data []byte
	var xid sourcedb.XID
	_, err = pgx.ForEachRow(rows, []any{&data, &xid}, func() error {
		parsed, _ := pgoutput.Message(data).Parse() // the stream reports invalid messages when it reaches them
		message, ok := parsed.(*pglogrepl.LogicalDecodingMessage)
		if !ok || message.Prefix != MessagePrefix {
			return nil
		}
		if request, err := key.Verify(message, xid, config.Slot); err == nil {
			requests = append(requests, request)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("peek at replication slot %s: %w", config.Slot, err)
	}
	return requests, nil
}

// Backlog holds the requests from [Peek] that the stream has not reached yet, in order.
type Backlog []Request

// RequestsFullSnapshot reports whether any request is for all rows of the table.
func (b Backlog) RequestsFullSnapshot(name catalog.TableName) bool {
	return slices.ContainsFunc(b, func(r Request) bool { return r.IncludesTable(name) && r.Keys == nil })
}
