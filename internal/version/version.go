// Package version tells which release of the module is linked into the program.
package version

import (
	"runtime/debug"
	"strings"
	"sync"
)

const modulePath = "github.com/reprise-go/reprise"

// Module returns the module's version without its "v", or "0.0.0-dev" for a build from a checkout.
func Module() string { return linked() }

var linked = sync.OnceValue(func() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append([]*debug.Module{&build.Main}, build.Deps...) {
			if version, tagged := strings.CutPrefix(m.Version, "v"); tagged && m.Path == modulePath {
				return version
			}
		}
	}
	return "0.0.0-dev"
})
