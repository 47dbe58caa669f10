version: "2"
run:
  build-tags: [lab, compat, packages, vm, stress, bench]
linters:
  default: standard
  enable:
    - bodyclose
    - errorlint
    - gochecknoinits
    - gocritic
    - lll
    - misspell
    - nolintlint
    - reassign
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    lll:
      line-length: 120
      tab-width: 4
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    # Closing what was only read, and printing, have no failure worth handling.
    presets: [std-error-handling]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/oscollectconfig/os-collect-config]
