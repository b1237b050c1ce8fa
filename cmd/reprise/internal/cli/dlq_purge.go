package cli

import (
	"context"
	"errors"
	"iter"

	"github.com/spf13/cobra"

	"github.com/reprise-go/reprise/jetstream/deadletter"
)

func (a *app) dlqPurgeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "purge STREAM",
		Short: "Delete dead letters for good",
		Long: `Delete dead letters for good, after a confirmation. Letters that arrive once
they have been counted are spared.`,
		Example: `  reprise dlq purge ORDERS --until 30d --dry-run
  reprise dlq purge ORDERS --id 17`,
	}
	flags := a.addLetterFlags(cmd)
	purge := &removal{verb: verb{"purge", "Purging", "Purged"}, imperative: "Delete", participle: "deleted"}
	purge.addFlags(cmd)
	a.addJSONFlag(cmd)
	cmd.RunE = a.run(func(ctx context.Context, args []string) error {
		if err := a.checkConfirmable(purge); err != nil {
			return err
		}
		return a.withLetters(ctx, args[0], flags.filter(), func(s *letterSelection) error {
			remove := s.purger(ctx)
			if id := s.filter.MinID; id != 0 && s.filter == (deadletter.Filter{MinID: id, MaxID: id}) {
				s.records, remove = s.evenUnreadable(id), s.deleter(ctx)
			}
			return a.reportLetters(s, a.remove(ctx, s.js, &s.selection, purge, remove))
		})
	})
	return cmd
}

// purger returns a remover of the letters that match. It keeps letters that cannot be read.
func (s *letterSelection) purger(ctx context.Context) remover {
	return func(lastID uint64, step func(uint64)) (int, error) {
		filter := s.filter
		filter.MaxID = lastID
		return s.queue.PurgeEach(ctx, &filter, step)
	}
}

// deleter returns a remover of the one letter that an ID names, whether or not it can be read.
func (s *letterSelection) deleter(ctx context.Context) remover {
	return func(id uint64, step func(uint64)) (int, error) {
		if err := s.queue.Delete(ctx, id); errors.Is(err, deadletter.ErrLetterNotFound) {
			return 0, nil
		} else if err != nil {
			return 0, err
		}
		step(id)
		return 1, nil
	}
}

// evenUnreadable returns the records of a selection by one ID, with a placeholder if that letter
// cannot be read.
func (s *letterSelection) evenUnreadable(id uint64) iter.Seq2[record, error] {
	records := s.records
	return func(yield func(record, error) bool) {
		for r, err := range records {
			if unreadable(err) {
				r, err = &letter{ID: id, failures: failures{Error: errorText(err)}}, nil
			}
			if !yield(r, err) {
				return
			}
		}
	}
}
