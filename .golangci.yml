version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errname
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - gosec
    - intrange
    - misspell
    - nolintlint
    - revive
    - testifylint
    - thelper
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    gosec:
      excludes:
        - G104 # errcheck reports unchecked errors.
        - G115 # Flags every integer conversion; property and fuzz tests check the bounds.
        - G304 # A library opens the files that its caller names.
        - G404 # Jitter needs no secure randomness.
    nolintlint:
      require-explanation: true
      require-specific: true
    testifylint:
      disable:
        - require-error # A test may go on after a wrong error, to report the next one too.
    thelper:
      # A function that takes a test is as often the body of a table's row as a helper.
      test:
        begin: false
      benchmark:
        begin: false
  exclusions:
    presets:
      - std-error-handling
    rules:
      - path: (_test\.go$|^tests/)
        linters: [gosec]
      - path: (_test\.go$|^tests/)
        linters: [revive]
        text: context-as-argument

formatters:
  enable:
    - gofumpt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/reprise-go/reprise

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
