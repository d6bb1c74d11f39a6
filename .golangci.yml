version: "2"

run:
  build-tags: [long]
  allow-serial-runners: true

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, lll, misspell, nolintlint, unconvert]
  exclusions:
    presets: [comments, common-false-positives, legacy, std-error-handling]
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    lll:
      line-length: 120
      tab-width: 4
    # Imports run downward only; docs/contributing/architecture.md gives the layers. Tests may import any package.
    # An allowed path includes the packages below it, unless it ends in $.
    depguard:
      rules:
        leaves:
          list-mode: lax
          files:
            - "${config-path}/internal/errs/*.go"
            - "${config-path}/internal/cache/*.go"
            - "${config-path}/internal/timeutil/*.go"
            - "${config-path}/internal/secret/*.go"
            - "${config-path}/internal/certs/*.go"
            - "${config-path}/migrations/*.go"
            - "!$test"
          deny: &all [{pkg: github.com/walclock/walclock/, desc: "imports run downward only"}]
        shared:
          list-mode: lax
          files:
            - "${config-path}/internal/tz/*.go"
            - "${config-path}/internal/pgclient/*.go"
            - "${config-path}/internal/kafkaclient/*.go"
            - "${config-path}/internal/zonedata/*.go"
            - "${config-path}/internal/config/*.go"
            - "!$test"
          deny: *all
          allow:
            - github.com/walclock/walclock/internal/errs
            - github.com/walclock/walclock/internal/cache
            - github.com/walclock/walclock/internal/timeutil
            - github.com/walclock/walclock/internal/tz
            - github.com/walclock/walclock/internal/secret
            - github.com/walclock/walclock/internal/certs$
            - github.com/walclock/walclock/internal/pgclient
            - github.com/walclock/walclock/internal/kafkaclient
            - github.com/walclock/walclock/envelope$
        envelope:
          list-mode: lax
          files:
            - "${config-path}/envelope/*.go"
            - "!$test"
          deny: *all
          allow:
            - github.com/walclock/walclock/internal/errs
            - github.com/walclock/walclock/internal/cache
            - github.com/walclock/walclock/internal/tz
        envelope-pgtext:
          list-mode: lax
          files:
            - "${config-path}/envelope/pgtext/*.go"
            - "${config-path}/envelope/regions/*.go"
            - "${config-path}/envelope/internal/**"
            - "!$test"
          deny: *all
          allow:
            - github.com/walclock/walclock/internal/errs
            - github.com/walclock/walclock/internal/tz
            - github.com/walclock/walclock/envelope$
            - github.com/walclock/walclock/envelope/pgtext
            - github.com/walclock/walclock/envelope/internal
        envelope-connect:
          list-mode: lax
          files:
            - "${config-path}/envelope/connect/*.go"
            - "!$test"
          deny: *all
          allow:
            - github.com/walclock/walclock/internal/errs
            - github.com/walclock/walclock/internal/tz
            - github.com/walclock/walclock/envelope$
            - github.com/walclock/walclock/envelope/pgtext
            - github.com/walclock/walclock/envelope/internal
        envelope-converter:
          list-mode: lax
          files:
            - "${config-path}/envelope/converter/*.go"
            - "!$test"
          deny: *all
          allow:
            - github.com/walclock/walclock/internal/errs
            - github.com/walclock/walclock/internal/tz
            - github.com/walclock/walclock/envelope$
            - github.com/walclock/walclock/envelope/pgtext
            - github.com/walclock/walclock/envelope/internal
            - github.com/walclock/walclock/envelope/connect
        envelope-wire:
          list-mode: lax
          files:
            - "${config-path}/envelope/wire/*.go"
            - "!$test"
          deny: *all
          allow:
            - github.com/walclock/walclock/internal/errs
            - github.com/walclock/walclock/envelope
        cdc-state:
          list-mode: lax
          files:
            - "${config-path}/cdc/sourcedb/*.go"
            - "${config-path}/cdc/catalog/*.go"
            - "${config-path}/cdc/pgoutput/*.go"
            - "${config-path}/cdc/settings/*.go"
            - "${config-path}/cdc/state/*.go"
            - "${config-path}/cdc/internal/**"
            - "!$test"
          deny: *all
          allow:
            - github.com/walclock/walclock/internal/errs
            - github.com/walclock/walclock/internal/cache
            - github.com/walclock/walclock/internal/timeutil
            - github.com/walclock/walclock/internal/tz
            - github.com/walclock/walclock/internal/secret
            - github.com/walclock/walclock/internal/certs$
            - github.com/walclock/walclock/internal/pgclient
            - github.com/walclock/walclock/internal/kafkaclient
            - github.com/walclock/walclock/envelope
            - github.com/walclock/walclock/cdc/internal
            - github.com/walclock/walclock/cdc/sourcedb
            - github.com/walclock/walclock/cdc/catalog
        cdc-components:
          list-mode: lax
          files:
            - "${config-path}/cdc/privacy/*.go"
            - "${config-path}/cdc/event/*.go"
            - "${config-path}/cdc/replication/*.go"
            - "${config-path}/cdc/request/*.go"
            - "!$test"
          deny: *all
          allow:
            - github.com/walclock/walclock/internal/errs
            - github.com/walclock/walclock/internal/cache
            - github.com/walclock/walclock/internal/timeutil
            - github.com/walclock/walclock/internal/tz
            - github.com/walclock/walclock/internal/secret
            - github.com/walclock/walclock/internal/certs$
            - github.com/walclock/walclock/internal/pgclient
            - github.com/walclock/walclock/internal/kafkaclient
            - github.com/walclock/walclock/envelope
            - github.com/walclock/walclock/cdc/sourcedb
            - github.com/walclock/walclock/cdc/catalog
            - github.com/walclock/walclock/cdc/pgoutput
            - github.com/walclock/walclock/cdc/settings
            - github.com/walclock/walclock/cdc/state
            - github.com/walclock/walclock/cdc/privacy
            - github.com/walclock/walclock/cdc/replication
        cdc:
          list-mode: lax
          files:
            - "${config-path}/cdc/*.go"
            - "${config-path}/cdc/snapshot/*.go"
            - "!$test"
          deny: *all
          allow:
            - github.com/walclock/walclock/internal/errs
            - github.com/walclock/walclock/internal/cache
            - github.com/walclock/walclock/internal/timeutil
            - github.com/walclock/walclock/internal/tz
            - github.com/walclock/walclock/internal/secret
            - github.com/walclock/walclock/internal/certs$
            - github.com/walclock/walclock/internal/pgclient
            - github.com/walclock/walclock/internal/kafkaclient
            - github.com/walclock/walclock/envelope
            - github.com/walclock/walclock/cdc/
        cdc-poll:
          list-mode: lax
          files:
            - "${config-path}/cdc/poll/*.go"
            - "!$test"
          deny: *all
          allow:
            - github.com/walclock/walclock/internal/errs
            - github.com/walclock/walclock/internal/cache
            - github.com/walclock/walclock/internal/timeutil
            - github.com/walclock/walclock/internal/tz
            - github.com/walclock/walclock/internal/secret
            - github.com/walclock/walclock/internal/certs$
            - github.com/walclock/walclock/internal/pgclient
            - github.com/walclock/walclock/internal/kafkaclient
            - github.com/walclock/walclock/envelope
        transform:
          list-mode: lax
          files:
            - "${config-path}/transform/*.go"
            - "${config-path}/transform/datepattern/*.go"
            - "${config-path}/transform/javaregexp/*.go"
            - "!$test"
          deny: *all
          allow:
            - github.com/walclock/walclock/internal/errs
            - github.com/walclock/walclock/internal/cache
            - github.com/walclock/walclock/internal/timeutil
            - github.com/walclock/walclock/internal/tz
            - github.com/walclock/walclock/internal/secret
            - github.com/walclock/walclock/internal/certs$
            - github.com/walclock/walclock/internal/pgclient
            - github.com/walclock/walclock/internal/kafkaclient
            - github.com/walclock/walclock/envelope
            - github.com/walclock/walclock/transform/javaregexp
        transform-steps:
          list-mode: lax
          files:
            - "${config-path}/transform/smt/*.go"
            - "${config-path}/transform/timezone/*.go"
            - "${config-path}/router/*.go"
            - "!$test"
          deny: *all
          allow:
            - github.com/walclock/walclock/internal/errs
            - github.com/walclock/walclock/internal/cache
            - github.com/walclock/walclock/internal/timeutil
            - github.com/walclock/walclock/internal/tz
            - github.com/walclock/walclock/internal/secret
            - github.com/walclock/walclock/internal/certs$
            - github.com/walclock/walclock/internal/pgclient
            - github.com/walclock/walclock/internal/kafkaclient
            - github.com/walclock/walclock/envelope
            - github.com/walclock/walclock/transform$
            - github.com/walclock/walclock/transform/datepattern
            - github.com/walclock/walclock/transform/javaregexp
        kafka:
          list-mode: lax
          files:
            - "${config-path}/router/publisher/*.go"
            - "${config-path}/sink/reader/*.go"
            - "${config-path}/internal/store/*.go"
            - "${config-path}/internal/cluster/*.go"
            - "!$test"
          deny: *all
          allow:
            - github.com/walclock/walclock/internal/errs
            - github.com/walclock/walclock/internal/cache
            - github.com/walclock/walclock/internal/timeutil
            - github.com/walclock/walclock/internal/tz
            - github.com/walclock/walclock/internal/secret
            - github.com/walclock/walclock/internal/certs$
            - github.com/walclock/walclock/internal/pgclient
            - github.com/walclock/walclock/internal/kafkaclient
            - github.com/walclock/walclock/envelope
            - github.com/walclock/walclock/internal/store
        sink-core:
          list-mode: lax
          files:
            - "${config-path}/sink/*.go"
            - "${config-path}/sink/driver/*.go"
            - "${config-path}/sink/mapping/*.go"
            - "${config-path}/sink/schema/*.go"
            - "!$test"
          deny: *all
          allow:
            - github.com/walclock/walclock/internal/errs
            - github.com/walclock/walclock/internal/cache
            - github.com/walclock/walclock/internal/timeutil
            - github.com/walclock/walclock/internal/tz
            - github.com/walclock/walclock/internal/secret
            - github.com/walclock/walclock/internal/certs$
            - github.com/walclock/walclock/internal/pgclient
            - github.com/walclock/walclock/internal/kafkaclient
            - github.com/walclock/walclock/envelope
            - github.com/walclock/walclock/sink/driver
            - github.com/walclock/walclock/sink/mapping
            - github.com/walclock/walclock/sink/schema
        sink-databases:
          list-mode: lax
          files:
            - "${config-path}/sink/relational/*.go"
            - "${config-path}/sink/postgres/*.go"
            - "${config-path}/sink/mysql/*.go"
            - "${config-path}/sink/questdb/*.go"
            - "!$test"
          deny: *all
          allow:
            - github.com/walclock/walclock/internal/errs
            - github.com/walclock/walclock/internal/cache
            - github.com/walclock/walclock/internal/timeutil
            - github.com/walclock/walclock/internal/tz
            - github.com/walclock/walclock/internal/secret
            - github.com/walclock/walclock/internal/certs$
            - github.com/walclock/walclock/internal/pgclient
            - github.com/walclock/walclock/internal/kafkaclient
            - github.com/walclock/walclock/envelope
            - github.com/walclock/walclock/migrations
            - github.com/walclock/walclock/sink/driver
            - github.com/walclock/walclock/sink/relational
        below-commands:
          list-mode: lax
          files:
            - "${config-path}/internal/config/connectors/*.go"
            - "${config-path}/internal/fingerprint/*.go"
            - "${config-path}/internal/rulecheck/*.go"
            - "${config-path}/internal/progress/*.go"
            - "!$test"
          deny:
            - {pkg: github.com/walclock/walclock/internal/check, desc: "imports run downward only"}
            - {pkg: github.com/walclock/walclock/internal/preview, desc: "imports run downward only"}
            - {pkg: github.com/walclock/walclock/internal/teardown, desc: "imports run downward only"}
            - {pkg: github.com/walclock/walclock/internal/verify, desc: "imports run downward only"}
            - {pkg: github.com/walclock/walclock/internal/pipeline, desc: "imports run downward only"}
            - {pkg: github.com/walclock/walclock/internal/daemon, desc: "imports run downward only"}
            - {pkg: github.com/walclock/walclock/internal/admin, desc: "imports run downward only"}
        commands:
          list-mode: lax
          files:
            - "${config-path}/internal/check/*.go"
            - "${config-path}/internal/preview/*.go"
            - "${config-path}/internal/teardown/*.go"
            - "${config-path}/internal/verify/*.go"
            - "${config-path}/internal/pipeline/*.go"
            - "!$test"
          deny:
            - {pkg: github.com/walclock/walclock/internal/pipeline, desc: "imports run downward only"}
            - {pkg: github.com/walclock/walclock/internal/daemon, desc: "imports run downward only"}
            - {pkg: github.com/walclock/walclock/internal/admin, desc: "imports run downward only"}
        record-model:
          list-mode: lax
          files:
            - "${config-path}/envelope/*.go"
            - "!$test"
          deny:
            - {pkg: github.com/twmb/franz-go, desc: "the record model does no I/O"}
            - {pkg: net/http, desc: "the record model does no I/O"}
        product:
          list-mode: lax
          files: ["!${config-path}/itest/**", "!$test", "!${config-path}/transform/transformtest/*.go"]
          deny:
            - {pkg: github.com/walclock/walclock/itest, desc: "the binary holds no test code"}
            - {pkg: github.com/walclock/walclock/internal/certs/certstest, desc: "the binary holds no test code"}
            - {pkg: github.com/walclock/walclock/envelope/envelopetest, desc: "the binary holds no test code"}
            - {pkg: github.com/walclock/walclock/transform/transformtest, desc: "the binary holds no test code"}
