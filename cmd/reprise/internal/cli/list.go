package cli

import (
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/reprise-go/reprise/cmd/reprise/internal/show"
)

func addLimitFlag(cmd *cobra.Command, what string) *uint {
	return cmd.Flags().Uint("limit", 0, "stop after this `NUMBER` of "+what)
}

// list prints the records as they are read, up to a limit unless that is 0.
func (a *app) list(s *selection, limit uint) error {
	if a.json {
		array := show.JSONArray[record]{To: a.Out}
		err := a.each(s, limit, array.Add)
		if err != nil && !unreadable(err) {
			return err
		}
		return errors.Join(err, array.End())
	}
	table := a.recordTable(s)
	err := errors.Join(a.each(s, limit, table.Add), table.Flush())
	if err == nil && table.rows == 0 {
		a.note(s.nothing)
	}
	return err
}

// pageOfRows is how many rows are aligned together. A longer list is printed in several such pages.
const pageOfRows = 200

// recordTable prints a row for each record.
type recordTable struct {
	to    io.Writer
	table show.Table
	rows  int
}

func (a *app) recordTable(s *selection) *recordTable {
	return &recordTable{to: a.Out, table: show.Table{Fit: a.Width, Columns: s.columns}}
}

func (t *recordTable) Add(r record) error {
	t.table.Add(r.row()...)
	if t.rows++; t.rows%pageOfRows == 0 {
		return t.Flush()
	}
	return nil
}

func (t *recordTable) Flush() error { return t.table.Flush(t.to) }
