version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocognit
    - misspell
    - nilnesserr
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    gocognit:
      min-complexity: 30
    errcheck:
      # Closing what was only read, and printing to a terminal, cannot lose data.
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    depguard:
      rules:
        properties:
          files: ["${config-path}/properties/**", "!$test"]
          list-mode: lax
          deny:
            - { pkg: github.com/vqload/vqload, desc: properties imports nothing of ours }
        storage:
          files: ["${config-path}/storage/**", "!$test", "!**/storagetest/**"]
          list-mode: lax
          allow: [github.com/vqload/vqload/storage]
          deny:
            - { pkg: github.com/vqload/vqload, desc: storage imports nothing else of ours }
        worker:
          files: ["${config-path}/worker/**", "!$test", "!**/workertest/**", "!**/worker/load/**", "!**/worker/history/**"]
          list-mode: lax
          allow: [github.com/vqload/vqload/worker, github.com/vqload/vqload/properties, github.com/vqload/vqload/storage]
          deny:
            - { pkg: github.com/vqload/vqload, desc: worker imports only properties and storage }
        adapters:
          files: ["${config-path}/adapters/**", "!$test", "!**/adaptertest/**"]
          list-mode: lax
          deny:
            - { pkg: github.com/vqload/vqload/vql, desc: adapters know nothing of VQL }
            - { pkg: github.com/vqload/vqload/test, desc: only tests import test }
        vql:
          files: ["${config-path}/vql/**", "!$test"]
          list-mode: lax
          deny:
            - { pkg: github.com/vqload/vqload/test, desc: only tests import test }
  exclusions:
    rules:
      - linters: [errcheck]
        source: '^\s*defer .*\.Close\(.*\)$'
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable:
    - gofmt
