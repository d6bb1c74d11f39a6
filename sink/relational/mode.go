package relational

import (
	"github.com/walclock/walclock/sink/driver"
)

// modeSQL builds the SQL that depends on which past row versions the target keeps.
type modeSQL struct {
	dialect *Dialect
	mode    driver.Mode
}

func (m modeSQL) keepsPastRows() bool { return m.mode != driver.ModeMirror }

// isCurrentSQL returns the condition that a row of t exists in the source now.
func (m modeSQL) isCurrentSQL() string {
	switch m.mode {
	case driver.ModeSoftDelete:
		return "t." + driver.DeletedAtColumn + " IS NULL"
	case driver.ModeHistory:
		return "t." + driver.ValidToColumn + " = " + m.dialect.MaxTimeLiteral
	}
	return "TRUE"
}

// deleteSQL returns the statements that record the deletion of join's rows at deletedAt, a SQL expression.
func (m modeSQL) deleteSQL(join Join, deletedAt string) []string {
	switch m.mode {
	case driver.ModeSoftDelete:
		join.On += " AND " + m.isCurrentSQL()
		return []string{m.setColumnSQL(join, driver.DeletedAtColumn, deletedAt)}
	case driver.ModeHistory:
		// A version that starts at or after deletedAt was never valid: its own transaction has replaced it.
		join.On += " AND t." + driver.ValidToColumn + " > " + deletedAt
		neverValid := join
		neverValid.On += " AND t." + driver.ValidFromColumn + " >= " + deletedAt
		return []string{m.dialect.Delete(neverValid), m.setColumnSQL(join, driver.ValidToColumn, deletedAt)}
	}
	return []string{m.dialect.Delete(join)}
}

func (m modeSQL) setColumnSQL(join Join, column, value string) string {
	return m.dialect.Update(join, m.dialect.AssignPrefix+column+" = "+value)
}
