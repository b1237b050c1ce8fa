// Package natscontext reads the contexts that the nats command saves (ADR-21), so that
// an application can connect with the same servers and credentials.
package natscontext

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/internal/profile"
	"github.com/reprise-go/reprise/jetstream"
)

// ErrNotFound reports that no context has the name, or that no name was given and none is selected.
var ErrNotFound = profile.ErrNoContext

// Context holds the settings of a saved context. The caller may change them before connecting.
type Context struct {
	_ [0]func() // Not comparable, so that it can gain fields of any type.

	// Name is the context's name, or its path if it was loaded by one.
	Name string
	// URLs and Config are the arguments for [reprise.Connect]. The URLs can hold credentials.
	URLs   string
	Config *reprise.Config
	// JetStream is the argument for [jetstream.New], with the context's domain or API prefix.
	JetStream *jetstream.Config
}

// Load reads a saved context. name is the context's name, or the absolute path of its file. An empty
// name means the one in $NATS_CONTEXT, or else the one that "nats context select" has chosen.
//
// A secret may be a reference, which Load follows once: env://NAME, file://PATH or
// data:;base64,TEXT. Any other scheme is an error. A context that refers to nsc runs that
// program, for as long as ctx lasts. Variables such as $NATS_URL do not override a context.
func Load(ctx context.Context, name string) (*Context, error) {
	p, err := profile.Load(ctx, name, os.Getenv)
	if errors.Is(err, ErrNotFound) {
		return nil, fmt.Errorf("natscontext: %w", err)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", reprise.ErrInvalidConfig, err)
	}
	return &Context{Name: p.Context, URLs: p.URL, Config: p.Config(), JetStream: p.JetStream()}, nil
}

// String hides all but the name, so that a Context is safe to print.
func (c Context) String() string { return fmt.Sprintf("natscontext.Context{%q}", c.Name) }

// GoString hides the secrets, as String does.
func (c Context) GoString() string { return c.String() }

// MarshalText hides the secrets from encoders and structured logs, as String does.
func (c Context) MarshalText() ([]byte, error) { return []byte(c.String()), nil }
