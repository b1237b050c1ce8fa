package cli

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/reprise-go/reprise/cmd/reprise/internal/show"
	"github.com/reprise-go/reprise/internal/plain"
	"github.com/reprise-go/reprise/internal/survey"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/retries"
)

func (a *app) keysCommand() *cobra.Command {
	cmd := group("keys", "List the keys that are held up, and pause or resume one")
	cmd.AddCommand(a.keysListCommand(), a.keysPauseCommand(), a.keysResumeCommand())
	return cmd
}

// heldKeys is the keys of a consumer whose messages wait.
type heldKeys struct {
	Stream   string    `json:"stream"`
	Consumer string    `json:"consumer"`
	Keys     []heldKey `json:"keys"`
	Unlisted int       `json:"unlisted"`
}

// heldKey is a [retries.HeldKey].
type heldKey struct {
	Key     string             `json:"key"`
	Reason  retries.HoldReason `json:"reason"`
	Waiting int                `json:"waiting"`
	Oldest  time.Time          `json:"oldest,omitzero"`
	Until   time.Time          `json:"until,omitzero"`
	Error   string             `json:"error,omitempty"`
}

// withKeys connects, and calls do with a consumer's retries and the keys that are held up.
func (a *app) withKeys(ctx context.Context, stream, consumer string, do func(*retries.Queue, *heldKeys) error) error {
	return a.connected(ctx, func(js *jetstream.Client) error {
		queue, err := survey.Retries(ctx, js, stream, consumer)
		if err != nil {
			return err
		}
		keys, unlisted, err := queue.HeldKeys(ctx)
		if err != nil {
			return err
		}
		held := &heldKeys{Stream: stream, Consumer: consumer, Keys: make([]heldKey, len(keys)), Unlisted: unlisted}
		for i, k := range keys {
			held.Keys[i] = heldKey{Key: k.Key, Reason: k.Reason, Waiting: k.Waiting, Oldest: k.Oldest.UTC(), Until: k.Until.UTC(), Error: k.Error}
		}
		return do(queue, held)
	})
}

func (a *app) keysListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list STREAM CONSUMER",
		Aliases: []string{"ls"},
		Short:   "List the keys that are held up, most messages first",
		Long: `List the keys that are paused or that running workers hold up, most messages
first. The reason is one of these.

  limit    the key is at its concurrency or its rate
  order    its first message runs, or waits for its time
  breaker  its breaker is open
  paused   'reprise keys pause' has paused it

WAITING counts the messages that are set aside or in a worker's memory, and
OLDEST is the age of the oldest. UNTIL is the breaker's next probe, or when an
ordered key's first message is due. ERROR is what has opened a breaker.`,
		Example:           "  reprise keys list ORDERS billing",
		Args:              arguments(0, "STREAM", "CONSUMER"),
		ValidArgsFunction: a.completeNames(2),
	}
	a.addJSONFlag(cmd)
	cmd.RunE = a.run(func(ctx context.Context, args []string) error {
		return a.withKeys(ctx, args[0], args[1], func(_ *retries.Queue, held *heldKeys) error { return a.printKeys(held) })
	})
	return cmd
}

func (a *app) printKeys(held *heldKeys) error {
	if a.json {
		return show.JSON(a.Out, held)
	}
	table := show.Table{Columns: []show.Column{
		{Title: "KEY"}, {Title: "REASON"}, {Title: "WAITING", Right: true}, {Title: "OLDEST", Right: true}, {Title: "UNTIL"}, {Title: "ERROR"},
	}, Fit: a.Width}
	for _, k := range held.Keys {
		table.Add(k.Key, string(k.Reason), strconv.Itoa(k.Waiting), age(k.Oldest), when(k.Until), k.Error)
	}
	if err := table.Flush(a.Out); err != nil {
		return err
	}
	switch {
	case held.Unlisted > 0:
		a.note(fmt.Sprintf("Unlisted: up to %s. A worker reports only its largest backlogs.", plain.Count(held.Unlisted, "more key")))
	case len(held.Keys) == 0:
		a.note("No key of " + consumerPath(held.Stream, held.Consumer) + " is held up.")
	}
	return nil
}
