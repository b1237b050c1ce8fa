package cli

import (
	"github.com/spf13/cobra"

	"github.com/reprise-go/reprise/cmd/reprise/internal/show"
	"github.com/reprise-go/reprise/internal/plain"
)

// addDisplayFlags adds --json and --raw, and returns the latter.
func (a *app) addDisplayFlags(cmd *cobra.Command) (raw *bool) {
	raw = cmd.Flags().Bool("raw", false, "print the body alone: byte for byte, but escaped on a terminal")
	a.addJSONFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("raw", "json")
	return raw
}

// display prints one record in full, or if raw its body alone.
func (a *app) display(r record, raw bool) error {
	switch {
	case a.json:
		return show.JSON(a.Out, r)
	case !raw:
		return a.say(r.describe())
	case a.OutTerminal:
		return a.say(plain.Block(string(r.body())))
	}
	_, err := a.Out.Write(r.body())
	return err
}
