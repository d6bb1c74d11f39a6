export CGO_ENABLED := 0

# Tests find the binary that `build` leaves. Results are never cached, since they depend on it and on the servers.
WITH_BINARY := WALCLOCK_BINARY="$(CURDIR)/bin/walclock"
TEST        := $(WITH_BINARY) go run ./itest/stack go test -count=1 -p=3 -timeout=30m
TOOL        := go run ./itest/stack/tool
LINTER      := go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.16.0

.PHONY: build dist lint test test-long test-postgres14 test-old-targets chaos soak fuzz demo bench compose-check

build:
	go build -o bin/walclock ./cmd/walclock

dist:
	packaging/dist.sh

lint:
	go vet -tags=long $(or $(PKG),./...)
	$(LINTER) run $(PKG)

test: build
	$(TEST) $(ARGS) $(or $(PKG),./...)

test-long: build
	$(TEST) -tags=long -timeout=3h $(ARGS) $(or $(PKG),./...)

test-postgres14: build
	WALCLOCK_TEST_POSTGRES=14 $(TEST) $(ARGS) ./itest/capture/...

test-old-targets: build
	WALCLOCK_TEST_MYSQL=mariadb WALCLOCK_TEST_TARGET_POSTGRES=13 $(TEST) $(ARGS) ./itest/sinks/...

chaos: build
	$(WITH_BINARY) go test -count=1 -v -timeout=3h -tags=long ./itest/chaos -run 'TestGuarantees_|TestBrokerOutage_' -seed=$(or $(SEED),1) -seeds=$(or $(SEEDS),54) $(ARGS)

soak: build
	$(TEST) -v -timeout=3h -tags=long ./itest/chaos -run TestSoak_ -soak=$(or $(FOR),30m)

fuzz:
	@grep -rE '^func Fuzz' --include='*_test.go' . | sed -E 's|/[^/]*:func (Fuzz[A-Za-z0-9]*).*| \1|' | while read package target; do \
		echo "$$package $$target"; go test $$package -run '^$$' -fuzz "^$$target\$$" -fuzztime $(or $(FUZZTIME),10s) || exit 1; \
	done

demo: build
	$(WITH_BINARY) go run ./itest/demo

bench: build
	$(WITH_BINARY) go run ./itest/bench $(ARGS)

compose-check:
	$(or $(shell command -v docker-compose),$(TOOL) docker-compose 5.5.1) config --quiet
