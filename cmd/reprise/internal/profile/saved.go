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

// load reads the context of a name or at an absolute path, and for "" the selected one.
func load(ctx context.Context, name string, getenv func(string) string) (p Profile, err error) {
	dir := folder(getenv)
	if name == "" {
		if name, err = selected(dir); name == "" {
			return Profile{}, err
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
	if err = decode(text, &p); err == nil {
		err = p.locateFiles(getenv)
	}
	if err == nil && p.NSC != "" {
		err = p.askNSC(ctx)
	}
	if err != nil {
		return Profile{}, fmt.Errorf("context %q (%s): %w; mend the file, or leave it out with --no-context", name, path, err)
	}
	p.Context = name
	return p, nil
}

func unknown(name string, getenv func(string) string) error {
	others := "none is saved"
	if names := Saved(getenv); len(names) > 0 {
		others = "choose one of " + strings.Join(names, ", ") + " with --context"
	}
	return fmt.Errorf("there is no context %q: %s; --no-context does without", name, others)
}

// decode words its own errors, since those of encoding/json can quote a piece of a secret.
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

// locateFiles does for a context's paths what a shell does for those of a command line.
func (p *Profile) locateFiles(getenv func(string) string) error {
	if strings.HasPrefix(p.Creds, "nsc://") {
		p.NSC, p.Creds = p.Creds, ""
	}
	for _, path := range []*string{&p.Creds, &p.NKey, &p.Cert, &p.Key, &p.CA} {
		*path = os.Expand(strings.TrimPrefix(*path, "file://"), func(name string) string { return cmp.Or(getenv(name), "$"+name) })
		if strings.HasPrefix(*path, "~/") || strings.HasPrefix(*path, `~\`) {
			*path = filepath.Join(home(getenv), (*path)[2:])
		}
		if scheme, _, _ := strings.Cut(*path, ":"); scheme == "data" || strings.HasPrefix(*path, scheme+"://") {
			return fmt.Errorf("reprise reads keys from files only, and not from %q", scheme+":")
		}
	}
	return nil
}
