package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/walclock/walclock/internal/pgclient"
)

const (
	// maxPreparedStatements bounds the plans that the server keeps for the session.
	maxPreparedStatements = 1024
	// maxRowsPerPlan is the number of written rows after which a statement is planned again. A plan for a tiny table
	// scans it for each staged row, and the server would keep that plan until the table is next analyzed.
	maxRowsPerPlan = 1000
)

// statementCache holds the session's prepared statements by their SQL text.
type statementCache struct {
	executor *executor
	prepared map[string]preparedStatement
	// nextID makes each statement's name unique.
	nextID int
}

type preparedStatement struct {
	name string
	// writtenRowCount is the number of rows that had been written to the table when the statement was planned.
	writtenRowCount int
}

func newStatementCache(executor *executor) *statementCache {
	return &statementCache{executor: executor, prepared: map[string]preparedStatement{}}
}

// exec runs statement with binary parameters that hold rowCount rows, and returns the number of affected rows.
// writtenRowCount counts the rows of earlier writes to the table.
func (c *statementCache) exec(
	ctx context.Context, statement string, parameters [][]byte, writtenRowCount, rowCount int,
) (int64, error) {
	prepared, exists := c.prepared[statement]
	growth := writtenRowCount - prepared.writtenRowCount
	if !exists || growth < 0 || growth+rowCount > maxRowsPerPlan {
		if err := c.prepare(ctx, statement, writtenRowCount); err != nil {
			return 0, classifyError(err)
		}
		prepared = c.prepared[statement]
	}
	tag, err := c.executor.conn.ExecPrepared(ctx, prepared.name, parameters, []int16{pgtype.BinaryFormatCode}, nil).
		Close()
	return tag.RowsAffected(), classifyError(err)
}

func (c *statementCache) prepare(ctx context.Context, statement string, writtenRowCount int) error {
	if err := c.evict(ctx, statement); err != nil {
		return err
	}
	name := fmt.Sprint("s", c.nextID)
	c.nextID++
	if _, err := c.executor.conn.Prepare(ctx, name, statement, nil); err != nil {
		return err
	}
	c.prepared[statement] = preparedStatement{name: name, writtenRowCount: writtenRowCount}
	return nil
}

// evict deallocates statement if it is prepared, and otherwise all statements if the cache is full.
func (c *statementCache) evict(ctx context.Context, statement string) error {
	if prepared, exists := c.prepared[statement]; exists {
		delete(c.prepared, statement)
		return c.executor.conn.Deallocate(ctx, prepared.name)
	}
	if len(c.prepared) < maxPreparedStatements {
		return nil
	}
	clear(c.prepared)
	return pgclient.Exec(ctx, c.executor.conn, "DEALLOCATE ALL")
}
