package profile

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/reprise-go/reprise/internal/secretfile"
)

func home(getenv func(string) string) string { return cmp.Or(getenv("HOME"), getenv("USERPROFILE")) }

// folder returns where the nats command keeps its settings, or "" if there is no home.
func folder(getenv func(string) string) string {
	if config := getenv("XDG_CONFIG_HOME"); config != "" {
		return filepath.Join(config, "nats")
	}
	if home := home(getenv); home != "" {
		return filepath.Join(home, ".config", "nats")
	}
	return ""
}

// Saved returns the names of the saved contexts, in order.
func Saved(getenv func(string) string) (names []string) {
	dir := folder(getenv)
	if dir == "" {
		return nil
	}
	entries, _ := os.ReadDir(filepath.Join(dir, "context")) // Without the folder there are none.
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), ".json"); ok {
			names = append(names, name)
		}
	}
	return names
}

// selected returns the name of the context that "nats context select" has chosen, or "".
func selected(dir string) (string, error) {
	if dir == "" {
		return "", nil
	}
	text, err := secretfile.Read("the selected context", filepath.Join(dir, "context.txt"))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return strings.TrimSpace(string(text)), err
}

// ErrNoContext is documented in package natscontext.
var ErrNoContext = errors.New("there is no such context")

// overSaved fills in p's empty fields from a saved context: the one that p.Context gives by name or
// absolute path, or else the selected one. If there is neither, p is returned unchanged.
func (p Profile) overSaved(ctx context.Context, getenv func(string) string) (_ Profile, err error) {
	name, dir := p.Context, folder(getenv)
	if name == "" {
		if name, err = selected(dir); name == "" {
			return p, err
		}
	}
	path := name
	if !filepath.IsAbs(name) {
		if dir == "" || strings.ContainsAny(name, `/\`) {
			return Profile{}, unknown(name, getenv)
		}
		path = filepath.Join(dir, "context", name+".json")
	}
	text, err := secretfile.Read(fmt.Sprintf("context %q", name), path)
	if errors.Is(err, fs.ErrNotExist) {
		return Profile{}, unknown(name, getenv)
	}
	if err != nil {
		return Profile{}, err
	}
	saved := Profile{Context: name}
	if err = decode(text, &saved); err == nil {
		err = saved.askNSC(ctx)
	}
	merged := p.over(saved)
	if err == nil {
		err = merged.follow(p, getenv)
	}
	if err != nil {
		return Profile{}, fmt.Errorf("context %q (%s): %w", name, path, err)
	}
	return merged, nil
}

func unknown(name string, getenv func(string) string) error {
	return fmt.Errorf("%w: %q; %s", ErrNoContext, name, listSaved(getenv))
}

func listSaved(getenv func(string) string) string {
	if names := Saved(getenv); len(names) > 0 {
		return "the saved ones are " + strings.Join(names, ", ")
	}
	return "none is saved"
}

// decode parses a saved context. It does not pass on the errors of encoding/json, which can quote a
// piece of a secret.
func decode(text []byte, p *Profile) error {
	err := json.Unmarshal(text, p)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("line %d is not valid JSON", 1+bytes.Count(text[:max(syntax.Offset-1, 0)], []byte("\n")))
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		return fmt.Errorf("%q must be a %s", strings.TrimPrefix(wrong.Field, "Identity."), wrong.Type)
	}
	if err != nil || !bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		return errors.New("it is not a JSON object")
	}
	return nil
}
