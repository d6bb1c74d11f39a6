package snapshot

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/walclock/walclock/cdc/catalog"
	"github.com/walclock/walclock/cdc/event"
	"github.com/walclock/walclock/cdc/replication"
	"github.com/walclock/walclock/cdc/request"
	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/cdc/sourcedb"
	"github.com/walclock/walclock/cdc/state"
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/pgclient"
)

// ErrInvalidKey is returned if the source cannot be searched for the text of a key.
var ErrInvalidKey = errors.New("a key is not of the source's type")

// TableReader reads the current rows of the captured tables, outside the stream. QueryIntegers and IsSlotActive may be
// called concurrently with any method; the others must be called by one goroutine at a time.
type TableReader struct {
	Tables []*CapturedTable

	config  *settings.Config
	catalog *catalog.Catalog
	emitter *event.Emitter
	rowConn *sourcedb.Conn

	// queryConn serves short queries while rowConn is busy. queryMutex guards it.
	queryConn  *sourcedb.Conn
	queryMutex sync.Mutex
}

// CapturedTable is one table of a [TableReader].
type CapturedTable struct {
	Name string // schema.table
	// Err is why the table cannot be read. If it is set, Schema is nil and no method may be called.
	Err    error
	Schema *envelope.RecordSchema

	query *tableQuery
}

// NewTableReader connects to the source and finds the captured tables.
func NewTableReader(
	ctx context.Context, config settings.Config, readCheckpoint state.CheckpointReader,
) (*TableReader, error) {
	reader := &TableReader{config: &config, emitter: event.NewEmitter(&config)}
	if err := reader.open(ctx, readCheckpoint); err != nil {
		reader.Close()
		return nil, sourcedb.ClassifyError(err)
	}
	return reader, nil
}

func (r *TableReader) open(ctx context.Context, readCheckpoint state.CheckpointReader) (err error) {
	dialer := settings.NewDialer(r.config)
	r.rowConn, err = dialer.Connect(ctx, sourcedb.WithBulkReads)
	if err != nil {
		return err
	}
	r.queryConn, err = dialer.Connect(ctx)
	if err != nil {
		return err
	}
	found, err := discoverTables(ctx, r.rowConn, r.config, readCheckpoint)
	if err != nil {
		return err
	}
	r.catalog = found.catalog
	return r.listTables(ctx, found)
}

func (r *TableReader) listTables(ctx context.Context, found *discovery) error {
	scope, scopeErr := found.selector.ResolveScope(r.catalog)
	if err := found.selector.CheckPrivacyRules(r.catalog, scope); err != nil {
		return err
	}
	byName := map[string]*CapturedTable{}
	for _, err := range errs.Split(scopeErr) {
		fatal, ok := errors.AsType[*errs.FatalError](err)
		if !ok || fatal.Table == "" {
			return scopeErr
		}
		if byName[fatal.Table] == nil { // one table's error does not prevent reading the others
			byName[fatal.Table] = &CapturedTable{Name: fatal.Table, Err: err}
		}
	}
	var queries []*tableQuery
	for _, relation := range scope.Captured {
		name := relation.Name.String()
		if r.config.IsSignalTable(relation.Name) || byName[name] != nil {
			continue
		}
		t := &CapturedTable{Name: name}
		byName[name] = t
		if !r.catalog.Publication.Publishes(relation) {
			t.Err = errs.TableNotPublished.Errorf("publication %s does not include the table", r.config.Publication).
				WithRemedy("start the pipeline, or give the same list of tables as it has")
			continue
		}
		t.query, t.Err = newTableQuery(found.compiler, relation)
		if t.Err == nil {
			t.Schema = t.query.plan.RecordSchema
			queries = append(queries, t.query)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		r.Tables = append(r.Tables, byName[name])
	}
	return loadQueryClauses(ctx, r.rowConn, found.compiler, queries...)
}

// Close closes the connections.
func (r *TableReader) Close() {
	r.rowConn.Close()
	r.queryConn.Close()
}

// ReadOptions specifies which rows of a table to read.
type ReadOptions struct {
	// Keys, unless nil, selects rows by the text of their key columns.
	Keys [][]string
	// Limit, unless 0, is the maximum number of rows.
	Limit int
	// RepeatAsChange yields each row a second time, as a change that differs in everything but the row.
	RepeatAsChange bool
	// WriterXID, unless nil, is set to the xmin of the row being yielded, or to 0 if that cannot be read.
	WriterXID *sourcedb.XID
}

// ReadRows returns a source of one batch: a control event, then the rows as a snapshot would send them.
func (r *TableReader) ReadRows(t *CapturedTable, options ReadOptions) envelope.Source {
	return func(ctx context.Context, _ envelope.Checkpoint, deliver envelope.DeliverFunc) error {
		if options.Keys != nil && t.query.plan.HasMaskedKey() { // the keys are hashes
			return ErrInvalidKey
		}
		return deliver(&envelope.Batch{ForEach: func(yield func(*envelope.Record) error) error {
			return r.yieldRows(ctx, t.query, options, yield)
		}})
	}
}

func formatRead(query *tableQuery, options ReadOptions) string {
	sql := query.formatSelect()
	if options.WriterXID != nil && query.canReadSystemColumns() {
		sql += ", xmin"
	} else if options.WriterXID != nil {
		sql += ", 0"
	}
	var conditions []string
	if options.Keys != nil {
		conditions = append(conditions, query.plan.FormatKeysCondition(options.Keys))
	}
	sql += query.formatFrom(conditions...)
	if options.Limit > 0 {
		sql += fmt.Sprint(" LIMIT ", options.Limit)
	}
	return sql
}

func (r *TableReader) yieldRows(
	ctx context.Context, query *tableQuery, options ReadOptions, yield func(*envelope.Record) error,
) error {
	encoder := event.NewRowEncoder(r.emitter, query.plan)
	if err := yield(encoder.EncodeBegin()); err != nil {
		return err
	}
	yieldUnlessFailed := func(record *envelope.Record, err error) error {
		if err != nil {
			return err
		}
		return yield(record)
	}
	var rowErr error
	err := readRows(ctx, r.rowConn, formatRead(query, options), func(fields [][]byte) error {
		if last := len(fields) - 1; options.WriterXID != nil {
			xid, _ := strconv.ParseUint(string(fields[last]), 10, 32) // the server has formatted it
			*options.WriterXID = sourcedb.XID(xid)
			fields = fields[:last]
		}
		rowErr = yieldUnlessFailed(encoder.EncodeRow(fields))
		if rowErr == nil && options.RepeatAsChange {
			rowErr = yieldUnlessFailed(encoder.EncodeLastRowAsChange())
		}
		return rowErr
	})
	switch {
	case rowErr != nil: // it may be a target's error, which must not be classified as the source's
		return rowErr
	case options.Keys != nil && pgclient.IsStatementError(err):
		return ErrInvalidKey
	}
	return sourcedb.ClassifyError(err)
}

// IsSlotActive reports whether a process reads the slot.
func (r *TableReader) IsSlotActive(ctx context.Context) (bool, error) {
	r.queryMutex.Lock()
	defer r.queryMutex.Unlock()
	slot, err := replication.Slot{Conn: r.queryConn, Name: r.config.Slot}.ReadState(ctx)
	return !slot.IsIdle(), sourcedb.ClassifyError(err)
}

// QueryIntegers runs a query that returns one array of integers.
func (r *TableReader) QueryIntegers(ctx context.Context, query string, args ...any) (integers []int32, err error) {
	r.queryMutex.Lock()
	defer r.queryMutex.Unlock()
	err = r.queryConn.Raw.QueryRow(ctx, query, args...).Scan(&integers)
	return integers, err
}

// RequestCheckpoint calls [request.Requester.RequestCheckpoint] on the reader's connection.
func (r *TableReader) RequestCheckpoint(ctx context.Context, requester *request.Requester) (envelope.LSN, error) {
	lsn, err := requester.RequestCheckpoint(ctx, r.rowConn)
	return lsn, sourcedb.ClassifyError(err)
}

// RequestRows requests that the rows with keys be sent again. hasMissingKeys is true if the source may lack some.
// It requests the whole table if there are no keys or too many, or if deletes cannot be built from the keys alone.
func (r *TableReader) RequestRows(
	ctx context.Context, requester *request.Requester, t *CapturedTable, keys [][]string, hasMissingKeys bool,
) (isWholeTable bool, err error) {
	plan := t.query.plan
	isWholeTable = !plan.AcceptsKeys(keys) || hasMissingKeys && !plan.CanDeleteByKey()
	if isWholeTable {
		keys = nil
	}
	err = requester.RequestRows(ctx, r.rowConn, plan.Name, keys)
	return isWholeTable, sourcedb.ClassifyError(err)
}

// GetRetainedRegion returns the rows of t's dropped and detached partitions that targets retain, according to the
// source connector's checkpoint.
func (r *TableReader) GetRetainedRegion(t *CapturedTable, checkpoint envelope.Checkpoint) (*envelope.Region, error) {
	if r.config.DeleteDroppedPartitions {
		return nil, nil
	}
	stored, err := state.ParseTable(checkpoint, t.query.relation.Name)
	if stored == nil {
		return nil, err
	}
	retention, _ := stored.GetNextRetention(r.catalog, t.query.relation)
	return retention.GetRegion(), nil
}

// IsPartitioned reports whether t is a partitioned table.
func (t *CapturedTable) IsPartitioned() bool { return t.query.relation.IsPartitioned }

// HasDelivered reports whether, according to a source's checkpoint, all changes of t below lsn have been delivered,
// and whether t has an unfinished snapshot.
func (t *CapturedTable) HasDelivered(
	checkpoint envelope.Checkpoint, lsn envelope.LSN,
) (isDelivered, hasUnfinishedSnapshot bool, err error) {
	position, err := state.ParseWALCheckpoint(checkpoint)
	if err != nil {
		return false, false, err
	}
	stored, err := state.ParseTable(checkpoint, t.query.relation.Name)
	if stored == nil {
		return false, false, err
	}
	deliveredLSN := position.Cursor.LSN
	if stored.UsesCatchUpCursor {
		deliveredLSN = position.OldestRequiredLSN()
	}
	return deliveredLSN >= lsn && !stored.HasUnfinishedSnapshot(), stored.HasUnfinishedSnapshot(), nil
}
