package cli

import (
	"io"
	"os"

	"golang.org/x/term"
)

// Env is what a command takes from its process.
type Env struct {
	In       io.Reader
	Out, Err io.Writer
	Getenv   func(string) string

	// InTerminal, OutTerminal and ErrTerminal say whether In, Out and Err are terminals.
	InTerminal, OutTerminal, ErrTerminal bool
	// Width is the width of the terminal at Out, or 0.
	Width int
}

// ProcessEnv returns the Env of this process.
func ProcessEnv() Env {
	terminal := func(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }
	width, _, err := term.GetSize(int(os.Stdout.Fd()))
	if err != nil {
		width = 0
	}
	return Env{
		In: os.Stdin, Out: os.Stdout, Err: os.Stderr, Getenv: os.Getenv,
		InTerminal: terminal(os.Stdin), OutTerminal: terminal(os.Stdout), ErrTerminal: terminal(os.Stderr),
		Width: width,
	}
}
