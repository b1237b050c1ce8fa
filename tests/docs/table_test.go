package docs_test

import (
	"fmt"
	"strings"
)

// A passage is one cell of a table, or one line of prose.
type passage struct {
	text   string
	column string // The heading of its column, or "" for prose.
}

// A row is a line of a page below a table's heading, or a line of prose.
type row struct {
	place    string // The page and the line.
	section  string // The last heading of the second level.
	passages []passage
}

// rows splits a page's tables into cells. It leaves out their headings, and the code blocks.
func (p page) rows() (rows []row) {
	var section string
	var columns []string
	for i, line := range p.prose {
		if title, is := strings.CutPrefix(line, "## "); is {
			section = title
		}
		r := row{place: fmt.Sprintf("%s:%d", p.name, i+1), section: section}
		cells := strings.Split(strings.Trim(line, "|"), "|")
		switch {
		case !strings.HasPrefix(line, "|"):
			columns, r.passages = nil, []passage{{text: line}}
		case columns == nil:
			columns = cells
		case !strings.HasPrefix(line, "|-"):
			for j, text := range cells[:min(len(cells), len(columns))] {
				r.passages = append(r.passages, passage{text: text, column: strings.TrimSpace(columns[j])})
			}
		}
		rows = append(rows, r)
	}
	return rows
}

// cell returns the row's text in a column.
func (r row) cell(column string) (text string, ok bool) {
	for _, p := range r.passages {
		if p.column == column {
			return p.text, true
		}
	}
	return "", false
}

// codeSpans returns what a text has between backquotes.
func codeSpans(text string) []string {
	spans := codeSpan.FindAllString(text, -1)
	for i, span := range spans {
		spans[i] = strings.Trim(span, "`")
	}
	return spans
}
