version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - gocritic
    - intrange
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usetesting
  settings:
    misspell:
      ignore-rules: [cancelled, cancelling]
    revive:
      rules:
        - name: exported
          arguments: [disable-stuttering-check] # ExecutorFunc, as http.HandlerFunc
        - name: package-comments
        - name: receiver-naming
        - name: error-strings
        - name: var-naming
    usetesting:
      context-background: false
  exclusions:
    presets: [std-error-handling]
    rules:
      - linters: [staticcheck]
        text: 'embedded field "parent"' # j.Err() would read as the job's error

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/executor/executor]
