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

# tool PACKAGE VERSION NAME prints the path of a program, which it installs on first use.
# Tools are kept outside the checkout, by version and toolchain, for later runs to reuse.
tool() {
	local package=$1 version=$2 name=$3 dir
	dir=${XDG_CACHE_HOME:-${HOME:-${TMPDIR:-/tmp}}/.cache}/reprise-ci/$name-$version-$(go env GOVERSION)
	if [[ ! -x $dir/$name ]]; then
		GOBIN=$dir go install "$package@$version" >&2 || return
	fi
	echo "$dir/$name"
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
