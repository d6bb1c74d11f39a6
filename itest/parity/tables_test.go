package parity

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

type column struct {
	columnType
	name    string
	notNull bool
}

// table is a random table, with the statements that make and change it. Its key starts with id.
type table struct {
	random
	name                   string
	columns                []column
	isKeyless              bool
	hasOnlyRequiredColumns bool  // its columns are NOT NULL, outside the key and without defaults
	ids                    []int // of the rows that exist
	lastID                 int
	usesStructuredTime     bool
	recordCount            int // the number of records that the generated statements produce
}

// listColumnTypes returns each type, and each type's array.
func listColumnTypes(withUnmapped bool) (types []columnType) {
	for _, t := range columnTypes {
		if t.flags&unmapped == 0 || withUnmapped {
			types = append(types, t)
			if t.flags&allowedInArrays != 0 {
				types = append(types, newArrayType(t))
			}
		}
	}
	return types
}

// generateTables returns tables that together have a column of every type.
func generateTables(r random, withUnmapped bool) (tables []*table, definitions []string) {
	types := listColumnTypes(withUnmapped)
	r.Shuffle(len(types), func(i, j int) { types[i], types[j] = types[j], types[i] })
	for part := range slices.Chunk(types, len(types)/3+1) {
		t := &table{random: r, name: fmt.Sprint("t", len(tables)), isKeyless: len(tables) == 2 && r.isOneIn(2)}
		definitions = append(definitions, t.generateDDL(part, len(tables) == 1))
		tables = append(tables, t)
	}
	return tables, definitions
}

var nonWordPattern = regexp.MustCompile(`\W+`)

func (t *table) generateDDL(types []columnType, fullIdentity bool) string {
	definitions := []string{"id " + chooseOne(t.random, "integer", "serial", "bigserial")}
	key := []string{"id"}
	for _, typ := range types {
		c := column{columnType: typ, name: "c_" + nonWordPattern.ReplaceAllString(typ.sql, "_")}
		if strings.HasSuffix(typ.sql, "[]") {
			c.name += "list"
		}
		c.notNull = (t.hasOnlyRequiredColumns || t.isOneIn(2)) && typ.flags&nullable == 0
		if typ.flags&allowedInKeys != 0 && !t.isKeyless && !t.hasOnlyRequiredColumns && t.isOneIn(3) {
			c.notNull = true
			key = slices.Insert(key, t.IntN(len(key)+1), c.name)
		}
		definition := c.name + " " + typ.sql
		if c.notNull {
			definition += " NOT NULL"
		}
		if !t.hasOnlyRequiredColumns && t.isOneIn(2) {
			// which Debezium rounds down in a default
			literal := strings.ReplaceAll(quoteLiteral(typ.generateValue(t.random)), "'24:00'", "'12:00'")
			definition += " DEFAULT " + chooseOne(t.random, append([]string{literal}, typ.defaults...)...)
		}
		t.columns = append(t.columns, c)
		definitions = append(definitions, definition)
	}
	if !t.isKeyless {
		definitions = append(definitions, "PRIMARY KEY ("+strings.Join(key, ", ")+")")
	}
	statement := fmt.Sprintf("CREATE TABLE %s (%s);", t.name, strings.Join(definitions, ", "))
	if fullIdentity || t.isKeyless {
		statement += fmt.Sprintf("ALTER TABLE %s REPLICA IDENTITY FULL;", t.name)
	}
	return statement
}

func (t *table) generateLiteral(c column) string {
	if !c.notNull && t.isOneIn(6) {
		return "NULL"
	}
	if t.usesStructuredTime {
		return strings.ReplaceAll(quoteLiteral(c.generateValue(t.random)), "24:00", "12:00")
	}
	return quoteLiteral(c.generateValue(t.random))
}

// excludeUnsupportedValues excludes the time 24:00 in the mode in which Debezium converts it to NULL.
func (t *table) excludeUnsupportedValues(settings map[string]string) {
	t.usesStructuredTime = settings["time.precision.mode"] == "structured"
}

func (t *table) generateInsert() string {
	t.lastID++
	t.ids = append(t.ids, t.lastID)
	t.recordCount = t.recordCount + 1
	values := []string{fmt.Sprint(t.lastID)}
	for _, c := range t.columns {
		values = append(values, t.generateLiteral(c))
	}
	return fmt.Sprintf("INSERT INTO %s VALUES (%s);", t.name, strings.Join(values, ", "))
}

// generateChange returns an insert, an update, a change of key or a delete.
func (t *table) generateChange() string {
	if len(t.ids) == 0 || t.isOneIn(3) {
		return t.generateInsert()
	}
	row := t.IntN(len(t.ids))
	id := t.ids[row]
	switch {
	case t.isOneIn(3):
		t.ids = slices.Delete(t.ids, row, row+1)
		t.recordCount = t.recordCount + 1
		if !t.isKeyless {
			t.recordCount++ // the tombstone
		}
		return fmt.Sprintf("DELETE FROM %s WHERE id = %d;", t.name, id)
	case t.isOneIn(3) && !t.isKeyless:
		t.lastID++
		t.ids[row] = t.lastID
		t.recordCount = t.recordCount + 3
		return fmt.Sprintf("UPDATE %s SET id = %d WHERE id = %d;", t.name, t.lastID, id)
	}
	assignments := []string{"id = id"}
	for _, c := range t.columns {
		if c.flags&allowedInKeys == 0 && t.isOneIn(2) {
			assignments = append(assignments, c.name+" = "+t.generateLiteral(c))
		}
	}
	t.recordCount++
	return fmt.Sprintf("UPDATE %s SET %s WHERE id = %d;", t.name, strings.Join(assignments, ", "), id)
}
