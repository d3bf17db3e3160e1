version: "2"
linters:
  enable: [bodyclose, copyloopvar, depguard, errorlint, gochecknoinits, intrange, nolintlint, unconvert, usestdlibvars, wastedassign]
  settings:
    depguard:
      # The layers of docs/architecture.md. Each may import only those below it.
      rules:
        leaves-import-no-layer:
          files: ["**/internal/heap/**", "**/internal/units/**", "**/internal/mask/**", "**/internal/outfile/**", "!$test"]
          deny:
            - pkg: github.com/heapspy/heapspy/internal/symbol
        format-is-above-symbol:
          files: ["**/internal/heap/**", "**/internal/units/**", "**/internal/mask/**", "**/internal/outfile/**", "**/internal/symbol/**", "**/internal/target/**", "!$test"]
          deny:
            - pkg: github.com/heapspy/heapspy/internal/format
        analysis-is-above-format:
          files: ["**/internal/heap/**", "**/internal/units/**", "**/internal/mask/**", "**/internal/outfile/**", "**/internal/symbol/**", "**/internal/format/**", "**/internal/target/**", "!$test"]
          deny:
            - pkg: github.com/heapspy/heapspy/internal/analysis
        report-is-above-analysis:
          files: ["**/internal/heap/**", "**/internal/units/**", "**/internal/mask/**", "**/internal/outfile/**", "**/internal/symbol/**", "**/internal/format/**", "**/internal/analysis/**", "**/internal/target/**", "**/internal/capture/**", "!$test"]
          deny:
            - pkg: github.com/heapspy/heapspy/internal/report
        only-capture-reaches-a-program:
          files: ["**/internal/heap/**", "**/internal/units/**", "**/internal/mask/**", "**/internal/outfile/**", "**/internal/symbol/**", "**/internal/format/**", "**/internal/analysis/**", "**/internal/report/**", "**/convert/**", "!$test"]
          deny:
            - pkg: github.com/heapspy/heapspy/internal/target
            - pkg: github.com/heapspy/heapspy/internal/capture
            - pkg: github.com/heapspy/heapspy/cdpclient
            - pkg: github.com/heapspy/heapspy/profile
            - pkg: github.com/gorilla/websocket
        capture-is-above-target:
          files: ["**/internal/target/**", "**/cdpclient/**", "!$test"]
          deny:
            - pkg: github.com/heapspy/heapspy/internal/capture
        command-is-above-both:
          files: ["**/internal/heap/**", "**/internal/units/**", "**/internal/mask/**", "**/internal/outfile/**", "**/internal/symbol/**", "**/internal/format/**", "**/internal/analysis/**", "**/internal/report/**", "**/internal/target/**", "**/internal/capture/**", "!$test"]
          deny:
            - pkg: github.com/heapspy/heapspy/internal/command
            - pkg: github.com/heapspy/heapspy/internal/server
            - pkg: github.com/heapspy/heapspy/internal/cli
            - pkg: github.com/heapspy/heapspy/internal/dev
        fronts-are-on-top:
          files: ["**/internal/command/**", "!$test"]
          deny:
            - pkg: github.com/heapspy/heapspy/internal/server
            - pkg: github.com/heapspy/heapspy/internal/cli
            - pkg: github.com/spf13/cobra
        analysis-is-pure:
          files: ["**/internal/analysis/**", "!$test"]
          deny:
            - pkg: context
            - pkg: net
            - pkg: os
            - pkg: syscall
  exclusions:
    presets: [std-error-handling]
    paths: [node_modules]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
