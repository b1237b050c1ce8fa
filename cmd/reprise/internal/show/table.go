package show

import (
	"io"

	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/jedib0t/go-pretty/v6/text"

	"github.com/reprise-go/reprise/internal/plain"
)

// Column is a column of a Table.
type Column struct {
	Title string
	// Right aligns the cells on the right, as suits numbers.
	Right bool
	// Width is the least width. It grows with the cells.
	Width int
}

// Table lines up rows of text. It keeps only the rows since the last Flush, and the
// widths of its columns, so a long list can flow through it.
type Table struct {
	Columns []Column
	// Fit, unless it is 0, cuts the last column so that a row is no wider.
	Fit int

	rows   []table.Row
	titled bool
}

const (
	gap = "  "
	// narrowest is the least width to which Fit cuts the last column.
	narrowest = 16
)

// Add adds a row, with a cell for each column.
func (t *Table) Add(cells ...string) {
	if !t.titled {
		t.titled = true
		titles := make([]string, len(t.Columns))
		for i, column := range t.Columns {
			titles[i] = column.Title
		}
		t.Add(titles...)
	}
	row := make(table.Row, len(cells))
	for i, cell := range cells {
		cell = plain.Line(cell)
		row[i] = cell
		t.Columns[i].Width = max(t.Columns[i].Width, text.StringWidthWithoutEscSequences(cell))
	}
	t.rows = append(t.rows, row)
}

// Flush writes the rows added since the last call, and the titles before the first.
func (t *Table) Flush(w io.Writer) error {
	if len(t.rows) == 0 {
		return nil
	}
	page := table.NewWriter()
	page.SetStyle(table.Style{Box: table.BoxStyle{PaddingRight: gap}})
	page.SuppressTrailingSpaces()
	page.SetColumnConfigs(t.layout())
	page.AppendRows(t.rows)
	t.rows = nil
	_, err := io.WriteString(w, page.Render()+"\n")
	return err
}

func (t *Table) layout() []table.ColumnConfig {
	configs := make([]table.ColumnConfig, len(t.Columns))
	room := t.Fit
	for i, column := range t.Columns {
		config := table.ColumnConfig{Number: i + 1, Align: text.AlignLeft, WidthMin: column.Width}
		switch {
		case column.Right:
			config.Align = text.AlignRight
		case i == len(t.Columns)-1:
			config.WidthMin = 0 // Nothing follows that would need lining up.
			if t.Fit > 0 {
				config.WidthMax, config.WidthMaxEnforcer = max(room, narrowest), cut
			}
		}
		configs[i] = config
		room -= column.Width + len(gap)
	}
	return configs
}

func cut(cell string, width int) string { return text.Snip(cell, width, "…") }
