// Package docs_test compiles the Go blocks of the Markdown pages, and follows their links.
package docs_test

import (
	"io/fs"
	"os"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const root = "../.."

// A page is a Markdown file, split into its prose and its fenced blocks.
type page struct {
	name   string
	prose  []string // by line; those of a block are empty
	blocks []block
}

type block struct {
	language string
	line     int // of the first line of text
	text     string
}

func parsePage(name, text string) page {
	p := page{name: name}
	fence := ""
	for i, line := range strings.Split(strings.ReplaceAll(text, "\r\n", "\n"), "\n") {
		trimmed := strings.TrimSpace(line)
		switch {
		case fence == "" && strings.HasPrefix(trimmed, "```"):
			info := strings.TrimLeft(trimmed, "`")
			fence = strings.TrimSuffix(trimmed, info)
			language, _, _ := strings.Cut(strings.TrimSpace(info), " ")
			p.blocks = append(p.blocks, block{language: language, line: i + 2})
		case fence == "":
			p.prose = append(p.prose, line)
			continue
		case trimmed == fence:
			fence = ""
		default:
			p.blocks[len(p.blocks)-1].text += line + "\n"
		}
		p.prose = append(p.prose, "")
	}
	return p
}

// readPages lists every folder of the module, which also tells go test not to
// reuse a cached result once a source file has changed.
func readPages(t *testing.T) (pages []page) {
	t.Helper()
	files := os.DirFS(root)
	require.NoError(t, fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && (entry.Name() == "testdata" || entry.Name()[0] == '.'):
			return fs.SkipDir
		case path.Ext(name) != ".md":
			return nil
		}
		text, err := fs.ReadFile(files, name)
		pages = append(pages, parsePage(name, string(text)))
		return err
	}))
	require.NotEmpty(t, pages)
	return pages
}
