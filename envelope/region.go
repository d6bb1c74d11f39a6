package envelope

import (
	"cmp"
	"slices"
)

// Region is a set of rows that is defined by the values of partition key columns. The nil Region is empty, and the
// zero Region holds every row. It is immutable once shared.
//
// Any other Region splits the values of one column into intervals, and gives the Region of each interval's rows.
// Those test only columns with a higher attnum, and adjacent ones differ, so equal sets have equal representations.
type Region struct {
	RegionColumn
	// Null is the Region of the rows in which the column is NULL.
	Null *Region `json:"null,omitempty"`
	// Boundaries ascend. Intervals[i] lies below Boundaries[i], and the last interval lies above all boundaries.
	Boundaries []Boundary `json:"cuts,omitempty"`
	Intervals  []*Region  `json:"intervals,omitempty"`
}

// RegionColumn is a source column that a [Region] tests. Values of the kind Text are compared for equality only.
type RegionColumn struct {
	Attnum int16 `json:"attnum,omitempty"`
	Kind   Kind  `json:"kind,omitempty"`
	// Type is the column's [Origin.Type].
	Type string `json:"type,omitempty"`
}

// Boundary is a boundary just below or just above a value, which is given in PostgreSQL's text form.
type Boundary struct {
	Value   string `json:"value"`
	IsAbove bool   `json:"above,omitempty"`
}

// AllRows returns the Region that holds every row.
func AllRows() *Region { return &Region{} }

// IsAllRows reports whether r holds every row.
func (r *Region) IsAllRows() bool { return r != nil && r.Attnum == 0 }

// NullRegion returns the rows in which the column is NULL.
func (c RegionColumn) NullRegion() *Region {
	return &Region{RegionColumn: c, Null: AllRows(), Intervals: []*Region{nil}}
}

// EqualRegion returns the rows in which the column equals value.
func (c RegionColumn) EqualRegion(value string) *Region {
	boundaries := []Boundary{{value, false}, {value, true}}
	return &Region{RegionColumn: c, Boundaries: boundaries, Intervals: []*Region{nil, AllRows(), nil}}
}

// GreaterRegion returns the rows in which the column is greater than value.
func (c RegionColumn) GreaterRegion(value string) *Region {
	return &Region{RegionColumn: c, Boundaries: []Boundary{{value, true}}, Intervals: []*Region{nil, AllRows()}}
}

// IsConstant reports whether r is empty or holds every row.
func (r *Region) IsConstant() bool { return r == nil || r.Attnum == 0 }

// ListColumns returns each column that r tests, once.
func (r *Region) ListColumns() []RegionColumn {
	if r.IsConstant() {
		return nil
	}
	columns := append(r.Null.ListColumns(), r.RegionColumn)
	for _, interval := range r.Intervals {
		columns = append(columns, interval.ListColumns()...)
	}
	slices.SortFunc(columns, func(a, b RegionColumn) int { return cmp.Compare(a.Attnum, b.Attnum) })
	return slices.Compact(columns)
}
