package show

import (
	"fmt"
	"io"
	"strings"
	"unicode/utf8"
)

// Column is a column of a Table.
type Column struct {
	Title string
	// Right aligns the cells on the right, as suits numbers.
	Right bool
	// Width is the least width. It grows with the cells.
	Width int
}

// Table lines up rows of text.
type Table struct {
	Columns []Column
	// Fit, unless it is 0, cuts the last column so that a row is no wider.
	Fit int

	rows   [][]string
	titled bool
}

// narrowest is what Fit leaves of the last column in any case.
const narrowest = 16

// Add adds a row, with a cell for each column.
func (t *Table) Add(cells ...string) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = Line(cell)
	}
	t.rows = append(t.rows, row)
}

// Flush writes the rows added since the last call, and the titles before the first.
func (t *Table) Flush(w io.Writer) error {
	if !t.titled && len(t.rows) > 0 {
		titles := make([]string, len(t.Columns))
		for i, column := range t.Columns {
			titles[i] = column.Title
		}
		t.rows, t.titled = append([][]string{titles}, t.rows...), true
	}
	for _, row := range t.rows {
		for i, cell := range row {
			t.Columns[i].Width = max(t.Columns[i].Width, utf8.RuneCountInString(cell))
		}
	}
	var text strings.Builder
	for _, row := range t.rows {
		text.WriteString(t.line(row) + "\n")
	}
	t.rows = nil
	_, err := io.WriteString(w, text.String())
	return err
}

func (t *Table) line(row []string) string {
	var line strings.Builder
	for i, cell := range row {
		switch column := t.Columns[i]; {
		case column.Right:
			fmt.Fprintf(&line, "%*s  ", column.Width, cell)
		case i == len(row)-1 && t.Fit > 0:
			line.WriteString(Cut(cell, max(t.Fit-utf8.RuneCountInString(line.String()), narrowest)))
		default:
			fmt.Fprintf(&line, "%-*s  ", column.Width, cell)
		}
	}
	return strings.TrimRight(line.String(), " ")
}
