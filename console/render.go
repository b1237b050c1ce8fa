package console

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"io/fs"
	"net/http"
	"path"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/reprise-go/reprise/console/internal/chart"
	"github.com/reprise-go/reprise/internal/plain"
)

//go:embed templates assets
var files embed.FS

// How soon a live page refreshes, in milliseconds: refreshSoon while it waits for data, and
// otherwise refreshLater.
const refreshSoon, refreshLater = 700, 3000

// page is what a template gets.
type page[T any] struct {
	frame
	Data T
}

// frame is what every page has around its content.
type frame struct {
	Title string
	// Owner is the stream or the consumer that the page is about, and Tab names the page among its tabs.
	Owner place
	Tab   string
	// Live makes the page's script refresh it.
	Live bool

	// render fills in the remaining fields. View is the name of the template.
	View, AssetVersion string
	Links              links
	Place              place
	ReadOnly           bool
	// Offline is true while NATS is unreachable. Closed is true if the console has stopped, so that
	// it will stay so.
	Offline, Closed bool
	// Running counts the changes that are under way.
	Running int
	// Refresh is how long the script waits before it refreshes, or 0 for never.
	Refresh int
	// Reload is the page's own address if a browser without the script must load it again. A reload
	// has to name it: where the address in the browser has a fragment, it would only scroll there.
	Reload string
}

func render[T any](v *visit, view string, p page[T]) {
	v.complete(&p.frame, view)
	var html bytes.Buffer
	if err := templates()[view].ExecuteTemplate(&html, "layout", p); err != nil {
		v.cfg.Logger.Error("console: a page cannot be shown", "page", view, "error", err)
		http.Error(v.response, "The page cannot be shown. The log says why.", http.StatusInternalServerError)
		return
	}
	if v.offline && v.status == 0 {
		v.status = http.StatusServiceUnavailable
	}
	v.response.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.response.WriteHeader(cmp.Or(v.status, http.StatusOK))
	_, _ = html.WriteTo(v.response) // A failure means that the visitor has left.
}

func (v *visit) complete(f *frame, view string) {
	f.View, f.AssetVersion, f.Links, f.Place, f.ReadOnly = view, assetVersion(), v.links(), v.place, !v.cfg.AllowChanges
	if v.status == http.StatusForbidden {
		return
	}
	f.Offline, f.Closed = v.offline, v.lifetime.Err() != nil
	for _, ch := range v.changes.newestFirst() {
		if ch.running() && v.may(ActionView, ch.spec.place.Stream) {
			f.Running++
		}
	}
	if !f.Live {
		return
	}
	if v.incomplete || v.offline || v.status == http.StatusServiceUnavailable {
		f.Reload = "?" + v.request.URL.Query().Encode()
	}
	if f.Refresh = refreshLater; f.Reload != "" || v.updating {
		f.Refresh = refreshSoon
	}
}

// templates has one set for each page, each with the layout and the parts that pages share.
var templates = sync.OnceValue(func() map[string]*template.Template {
	shared := template.Must(template.New("").Funcs(templateFuncs).ParseFS(files, "templates/layout.html", "templates/parts.html"))
	sets := make(map[string]*template.Template)
	for view := range strings.FieldsSeq("overview consumer list confirm message change changes refusal") {
		sets[view] = template.Must(template.Must(shared.Clone()).ParseFS(files, "templates/"+view+".html"))
	}
	return sets
})

// Untrusted text must pass through "line" or "lines", which make visible the characters that could
// reorder or hide text. html/template then escapes any markup.
var templateFuncs = template.FuncMap{
	"line":    plain.Line,
	"lines":   plain.Block,
	"number":  func(n reflect.Value) string { return grouped(wholeOf(n)) },
	"counted": func(n reflect.Value, noun string) string { return counted(wholeOf(n), noun) },
	"share": func(part, all reflect.Value) string {
		return fmt.Sprintf("%.1f", chart.Share(wholeOf(part), wholeOf(all)))
	},
	"size":     byteSize,
	"span":     span,
	"relative": func(t time.Time) string { return relative(t, time.Now()) },
	"utc":      func(layout string, t time.Time) string { return t.UTC().Format(layout) },
}

// wholeOf lets a template pass a count of any integer type.
func wholeOf(n reflect.Value) uint64 { return n.Convert(reflect.TypeFor[uint64]()).Uint() }

// assetVersion is a hash of the assets. It is in each asset's URL, so that a browser can cache them
// until they change.
var assetVersion = sync.OnceValue(func() string {
	sum := sha256.New()
	names, _ := fs.Glob(files, "assets/*") // The pattern is valid.
	for _, name := range names {
		content, _ := files.ReadFile(name) // It is embedded.
		sum.Write(content)
	}
	return fmt.Sprintf("%.6x", sum.Sum(nil))
})

// assetTypes has the content types of the assets. We do not rely on the system's MIME tables,
// because a browser refuses a script with a wrong type.
var assetTypes = map[string]string{".css": "text/css; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".svg": "image/svg+xml"}

func serveAsset(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("name")
	content, err := files.ReadFile("assets/" + name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", assetTypes[path.Ext(name)])
	// Allow caching only for our own version: during a deploy, an older process may be asked for
	// the assets of a newer one.
	if r.URL.Query().Get("v") == assetVersion() {
		w.Header().Set("Cache-Control", "max-age=31536000, immutable")
	}
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
}
