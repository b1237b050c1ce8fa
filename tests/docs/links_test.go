package docs_test

import (
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
)

var (
	codeSpan    = regexp.MustCompile("`[^`]*`")
	link        = regexp.MustCompile(`(?:\]\(|^\[[^^\]]+\]: +|\b(?:src|href)=")([^\s)"]+)`)
	heading     = regexp.MustCompile(`^#+ +(.*)`)
	punctuation = regexp.MustCompile(`[^\pL\pN_ -]`)
)

// anchors returns the fragments that GitHub gives the page's headings.
func (p page) anchors() map[string]bool {
	anchors := map[string]bool{}
	for _, line := range p.prose {
		if title := heading.FindStringSubmatch(line); title != nil {
			base := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-")
			anchor := base
			for n := 1; anchors[anchor]; n++ {
				anchor = fmt.Sprintf("%s-%d", base, n)
			}
			anchors[anchor] = true
		}
	}
	return anchors
}

// resolves reports whether a link on the page leads somewhere. It takes other sites on trust.
func (p page) resolves(files fs.FS, target string) bool {
	address, err := url.Parse(target)
	switch {
	case err != nil:
		return false
	case address.IsAbs():
		return true
	case address.Path == "":
		return p.anchors()[address.Fragment]
	}
	name := path.Join(path.Dir(p.name), address.Path)
	if address.Fragment == "" || path.Ext(name) != ".md" {
		_, err := fs.Stat(files, name)
		return err == nil
	}
	text, err := fs.ReadFile(files, name)
	return err == nil && parsePage(name, string(text)).anchors()[address.Fragment]
}

func (p page) brokenLinks(files fs.FS) (broken []string) {
	for i, line := range p.prose {
		for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(line, ""), -1) {
			if !p.resolves(files, match[1]) {
				broken = append(broken, fmt.Sprintf("%s:%d: %s", p.name, i+1, match[1]))
			}
		}
	}
	return broken
}

func TestLinksResolve(t *testing.T) {
	t.Parallel()
	for _, p := range readPages(t) {
		for _, broken := range p.brokenLinks(os.DirFS(root)) {
			t.Errorf("%s leads nowhere", broken)
		}
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	t.Parallel()
	files := fstest.MapFS{"b.md": {Data: []byte("# The `Nak` call, twice\n```sh\n# comment\n```\n")}}
	p := parsePage("docs/a.md", `# Top
[a](../b.md) [b](../b.md#the-nak-call-twice) [c](#top) [d](https://example.com/x) `+"`f[T](x)`"+`
[e](b.md) [f](../b.md#comment)
![g](chart.svg) [h](#bottom)`)
	assert.Equal(t, []string{
		"docs/a.md:3: b.md", "docs/a.md:3: ../b.md#comment", "docs/a.md:4: chart.svg", "docs/a.md:4: #bottom",
	}, p.brokenLinks(files))
}
