// Package cli holds the commands of reprise: their flags, output and exit codes.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/cmd/reprise/internal/demo"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/natstest"
)

// Env is what a command takes from its process.
type Env struct {
	In       io.Reader
	Out, Err io.Writer
	Getenv   func(string) string
}

// Run runs a command line, and returns the exit code.
func Run(ctx context.Context, args []string, env Env) int {
	root := &cobra.Command{Use: "reprise", SilenceUsage: true}
	var url string
	root.PersistentFlags().StringVarP(&url, "server", "s", "", "server URLs, separated by commas")
	root.AddCommand(&cobra.Command{
		Use: "demo", Short: "Watch failed orders come back on time", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) (err error) {
			if url == "" {
				server, startErr := natstest.NewServer(ctx, nil)
				if startErr != nil {
					return fmt.Errorf("start a server: %w", startErr)
				}
				defer func() { err = errors.Join(err, server.Close()) }()
				url = server.URL()
			}
			nc, err := reprise.Connect(ctx, url, nil)
			if err != nil {
				return err
			}
			defer func() { err = errors.Join(err, nc.Close()) }()
			js, err := jetstream.New(nc, nil)
			if err != nil {
				return err
			}
			return demo.Run(ctx, js, env.Out)
		},
	})
	root.SetArgs(args)
	root.SetOut(env.Out)
	root.SetErr(env.Err)
	if root.ExecuteContext(ctx) != nil {
		return 1
	}
	return 0
}
