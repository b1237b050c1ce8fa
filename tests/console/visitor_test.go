package console_test

import (
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// visitor uses a console as a browser without a script does: by its links and forms.
type visitor struct {
	t       *testing.T
	handler http.Handler
	log     *journal
	// header goes with each request.
	header http.Header
}

// with returns a visitor whose requests have one more header field.
func (v *visitor) with(name, value string) *visitor {
	other := *v
	other.header = v.header.Clone()
	other.header.Set(name, value)
	return &other
}

func (v *visitor) send(method, target string, form url.Values) *httptest.ResponseRecorder {
	target, _, _ = strings.Cut(target, "#")
	r := httptest.NewRequestWithContext(v.t.Context(), method, target, strings.NewReader(form.Encode()))
	r.Header = v.header.Clone()
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	w := httptest.NewRecorder()
	v.handler.ServeHTTP(w, r)
	return w
}

// page is one answer.
type page struct {
	*element
	v      *visitor
	url    string
	status int
	html   string
}

func (v *visitor) pageOf(target string, w *httptest.ResponseRecorder) *page {
	v.t.Helper()
	require.Equal(v.t, "text/html; charset=utf-8", w.Header().Get("Content-Type"), "%s: %d %s %v", target, w.Code, w.Body, v.logged())
	root, err := parseHTML(w.Body.String())
	require.NoError(v.t, err, "%s\n%s", target, w.Body)
	return &page{root, v, target, w.Code, w.Body.String()}
}

// glance returns the first answer, whatever it lacks.
func (v *visitor) glance(target string) *page {
	v.t.Helper()
	return v.pageOf(target, v.send(http.MethodGet, target, nil))
}

// await reloads a page until it meets a condition.
func (v *visitor) await(target string, ready func(*page) bool) (p *page) {
	v.t.Helper()
	testkit.Await(v.t, "the page "+target, func() error {
		if p = v.glance(target); !ready(p) {
			return fmt.Errorf("it has the status %d, and reads:\n%s", p.status, p.text())
		}
		return nil
	})
	return p
}

// get reloads a page for as long as the page asks for that.
func (v *visitor) get(target string) *page {
	v.t.Helper()
	return v.await(target, func(p *page) bool { return !p.reloads() })
}

// awaitText reloads a page until it has a text.
func (v *visitor) awaitText(target, text string) *page {
	v.t.Helper()
	return v.await(target, func(p *page) bool { return strings.Contains(p.text(), text) })
}

func (p *page) reloads() bool { return len(p.all("noscript")) > 0 }

// link returns the target of the first link with a text.
func (p *page) link(text string) string {
	p.v.t.Helper()
	return p.linkIn(p.element, text)
}

func (p *page) linkIn(within *element, text string) string {
	p.v.t.Helper()
	a := within.first("a", text)
	require.NotNil(p.v.t, a, "no link %q in:\n%s", text, within.text())
	return a.attr["href"]
}

func (p *page) follow(text string) *page {
	p.v.t.Helper()
	return p.v.get(p.link(text))
}

// submission is what a browser sends for a form.
type submission struct {
	method, action string
	fields         url.Values
}

// form returns what the first button with a text would send, once some fields are filled in.
func (p *page) form(button string, filled url.Values) submission {
	p.v.t.Helper()
	for _, form := range p.all("form") {
		pressed := form.first("button", button)
		if pressed == nil {
			continue
		}
		fields := make(url.Values)
		for _, field := range slices.Concat(form.all("input"), form.all("select"), []*element{pressed}) {
			if name := field.attr["name"]; name != "" && field.attr["type"] != "checkbox" {
				fields.Add(name, field.attr["value"])
			}
		}
		for name := range filled {
			require.Contains(p.v.t, p.html, `name="`+name+`"`, "no such field")
		}
		maps.Copy(fields, filled)
		return submission{strings.ToUpper(cmp.Or(form.attr["method"], "get")), form.attr["action"], fields}
	}
	require.FailNow(p.v.t, "no button "+button, p.text())
	return submission{}
}

// press sends a form, and returns the first answer of the page that it leads to.
func (p *page) press(button string, filled url.Values) *page {
	p.v.t.Helper()
	return p.v.submit(p.form(button, filled))
}

func (v *visitor) submit(s submission) *page {
	v.t.Helper()
	if s.method == http.MethodGet {
		return v.get(s.action + "?" + s.fields.Encode())
	}
	w := v.send(s.method, s.action, s.fields)
	if w.Code == http.StatusSeeOther {
		return v.glance(w.Header().Get("Location"))
	}
	return v.pageOf(s.action, w)
}

// settled reloads the page of a change until that has ended.
func (p *page) settled() *page {
	p.v.t.Helper()
	require.Equal(p.v.t, http.StatusOK, p.status, p.text())
	return p.v.get(p.url)
}

// ticks returns the fields that select the rows with some subjects.
func (p *page) ticks(subjects ...string) url.Values {
	p.v.t.Helper()
	fields := make(url.Values)
	for _, row := range p.byID("rows").all("tr") {
		if slices.ContainsFunc(subjects, func(s string) bool { return row.first("a", s) != nil }) {
			fields.Add("id", row.all("input")[0].attr["value"])
		}
	}
	require.Len(p.v.t, fields["id"], len(subjects))
	return fields
}

// names returns the leading link of each row in a part of the page.
func (p *page) names(id string) (names []string) {
	for _, a := range p.byID(id).all("a") {
		if strings.HasPrefix(a.attr["class"], "name") {
			names = append(names, a.text())
		}
	}
	return names
}

// element is an element of a page, or without a tag, a text.
type element struct {
	tag, data string
	attr      map[string]string
	children  []*element
}

// parseHTML fails for tags that are not balanced, and for controls in the text.
func parseHTML(html string) (*element, error) {
	d := xml.NewDecoder(strings.NewReader(html))
	d.Strict, d.AutoClose, d.Entity = false, xml.HTMLAutoClose, xml.HTMLEntity
	path := []*element{{tag: "document"}}
	for {
		token, err := d.Token()
		if errors.Is(err, io.EOF) {
			return path[0], nil
		} else if err != nil {
			return nil, err
		}
		switch parent := path[len(path)-1]; token := token.(type) {
		case xml.StartElement:
			e := &element{tag: token.Name.Local, attr: make(map[string]string)}
			for _, a := range token.Attr {
				e.attr[a.Name.Local] = a.Value
			}
			parent.children, path = append(parent.children, e), append(path, e)
		case xml.EndElement:
			path = path[:len(path)-1]
		case xml.CharData:
			parent.children = append(parent.children, &element{data: string(token)})
		}
	}
}

// all returns the elements below this one with a tag, or for "*" with any.
func (e *element) all(tag string) (found []*element) {
	for _, child := range e.children {
		if child.tag == tag || tag == "*" && child.tag != "" {
			found = append(found, child)
		}
		found = append(found, child.all(tag)...)
	}
	return found
}

func (e *element) first(tag, text string) *element {
	for _, found := range e.all(tag) {
		if found.text() == text {
			return found
		}
	}
	return nil
}

// byID returns an empty element if there is none.
func (e *element) byID(id string) *element {
	for _, found := range e.all("*") {
		if found.attr["id"] == id {
			return found
		}
	}
	return new(element)
}

// raw returns the text as it is, with a space after each block.
func (e *element) raw() string {
	var text strings.Builder
	text.WriteString(e.data)
	for _, child := range e.children {
		if _, hidden := child.attr["hidden"]; !hidden {
			text.WriteString(child.raw())
		}
		if child.tag != "" && !slices.Contains([]string{"a", "b", "code", "strong", "time"}, child.tag) {
			text.WriteString(" ")
		}
	}
	return text.String()
}

func (e *element) text() string { return strings.Join(strings.Fields(e.raw()), " ") }

// texts returns the text of each element below this one with a tag.
func (e *element) texts(tag string) (texts []string) {
	for _, found := range e.all(tag) {
		texts = append(texts, found.text())
	}
	return texts
}
