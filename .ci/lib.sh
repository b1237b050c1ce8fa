# shellcheck shell=bash
# What the scripts beside this file share. Each of them sources it first.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

export GOWORK=off
module=$(go list -m)

fail() {
	printf '%s\n' "$@" >&2
	exit 1
}

# The go tools spend much of their time on garbage collection. building COMMAND trades memory for that time.
building() {
	GOGC=400 "$@"
}

# unoptimised is a build flag for a program whose speed hardly matters. It spares the standard library,
# which is then shared with the other builds, and the analysis packages that the linters spend their time in.
unoptimised='-gcflags=github.com/...=-N -l -dwarf=false'

# run_tests ARGUMENT... is "go test" with four packages at once. The tests mostly wait, so one for each core is too few.
run_tests() {
	GOFLAGS="$(go env GOFLAGS) -p=4" go test "$@"
}

# tool PACKAGE VERSION NAME [BUILD FLAG...] prints the path of a program, which it installs on first use.
# Tools are kept outside the checkout, by version and toolchain, for later runs to reuse.
tool() {
	local package=$1 version=$2 name=$3 dir
	dir=${XDG_CACHE_HOME:-${HOME:-${TMPDIR:-/tmp}}/.cache}/reprise-ci/$name-$version-$(go env GOVERSION)
	if [[ ! -x $dir/$name ]]; then
		GOBIN=$dir building go install -ldflags=-w "${@:4}" "$package@$version" >&2 || return
	fi
	echo "$dir/$name"
}

# old_server [VERSION] prints the path of a nats-server, by default the oldest that is supported.
old_server() {
	tool github.com/nats-io/nats-server/v2 "${1:-v2.10.27}" nats-server
}

# public_packages prints the packages that another module can import.
public_packages() {
	go list -f '{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}' ./... |
		grep -Ev "/internal(/|\$)|^$module/(tests|bench|examples|docs)(/|\$)"
}

# make_scratch sets $scratch to a folder outside the checkout, which lasts as long as the script.
make_scratch() {
	scratch=$(mktemp -d)
	trap 'rm -rf "$scratch"' EXIT
}
