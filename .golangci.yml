version: "2"
run:
  build-tags: [deploy]
linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, gocritic, misspell, nolintlint, revive, unconvert, unparam]
  settings:
    # The import directions of docs/architecture.md.
    depguard:
      rules:
        abi:
          files: ["${base-path}/abi/**"]
          list-mode: strict
          allow: [$gostd, github.com/sandhost/sandhost/abi]
        plugins:
          files: ["${base-path}/plugins/**", "${base-path}/examples/**"]
          list-mode: lax
          allow: [github.com/sandhost/sandhost/abi]
          deny: [{ pkg: github.com/sandhost/sandhost, desc: a plugin has only the public ABI }]
        workspace:
          files: ["${base-path}/workspace/**"]
          list-mode: lax
          allow: [github.com/sandhost/sandhost/workspace]
          deny: [{ pkg: github.com/sandhost/sandhost, desc: workspace imports nothing of ours }]
        runtimes:
          files: ["${base-path}/runtimes/**"]
          list-mode: lax
          allow: [github.com/sandhost/sandhost/runtimes, github.com/sandhost/sandhost/workspace]
          deny: [{ pkg: github.com/sandhost/sandhost, desc: runtimes imports only workspace }]
        host:
          files: ["${base-path}/host/**"]
          list-mode: lax
          deny: [{ pkg: github.com/sandhost/sandhost/plugins, desc: the host knows no executor }]
        # An allow list, so that it holds for a new driver too.
        drivers:
          files: ["${base-path}/host/**"]
          list-mode: lax
          allow:
            - github.com/sandhost/sandhost/runtimes/catalog
            - github.com/sandhost/sandhost/runtimes/drivertest
            - github.com/sandhost/sandhost/runtimes/pipenet
          deny: [{ pkg: github.com/sandhost/sandhost/runtimes/, desc: the host knows no driver; ask the runtimes.Level or Machine what it can do }]
  exclusions:
    presets: [std-error-handling]
    rules:
      # The results of these functions are set by the table that they go into.
      - { linters: [unparam], path: (fleetapi/fleetapi|vsh/example_test)\.go }
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/sandhost/sandhost]
