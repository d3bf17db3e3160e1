CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/heapspy
VERSION ?= 0.2.0
NODES ?= 20 22 24 26
# make test has covered the Node on PATH.
OTHER_NODES = $(filter-out $(shell node --print 'parseInt(process.versions.node)'),$(NODES))
CROSS := $(CACHE)/cross
LINTER := $(CACHE)/golangci-lint/bin/golangci-lint
ZIG_VERSION := 0.13.0
ZIG := $(CACHE)/zig-$(ZIG_VERSION)/bin/zig
HELPER := internal/capture/native/helper
# Many tests mostly wait, so more of them run at once than there are cores.
GO_TEST := go test -count=1 -timeout 20m -parallel 4 $(TESTFLAGS)
# Property tests are seeded, so that a failure repeats. RAPID_SEED=0 draws a new seed.
export RAPID_SEED ?= 1

.PHONY: build demo deps test test-matrix test-cross lint lint-go lint-js bench dist generate wasm-testdata helper lint-helper

build:
	CGO_ENABLED=0 go build -trimpath -o bin/heapspy ./cmd/heapspy

# Status 3 is the finding of a leak, and anything else fails the demo.
demo: build
	@scripts/need node
	bin/heapspy record -o demo.pb.gz --eval 'browse()' --cycles 10 -- node examples/shop/main.js
	@echo
	bin/heapspy leaks -o demo.jsonl --eval 'browse()' --cycles 30 -- node examples/shop/main.js; test $$? -eq 3

deps: node_modules $(if $(shell command -v deno),,$(CACHE)/deno/bin/deno)
	@scripts/need chromium firefox-esr prometheus wasm-validate gcc g++ jeprof ip

$(CACHE)/deno/bin/deno:
	@scripts/need micromamba
	micromamba create --quiet --yes --prefix $(CACHE)/deno --channel conda-forge deno=2.8

node_modules: package.json package-lock.json
	@scripts/need node npm
	npm ci
	@touch $@

test: deps
	$(GO_TEST) ./...

test-matrix: deps $(OTHER_NODES:%=$(CACHE)/node-%/bin/node)
	@set -e; for version in $(OTHER_NODES); do \
		echo "Node $$version"; \
		PATH="$(CACHE)/node-$$version/bin:$$PATH" $(GO_TEST) -run '^TestNode' ./internal/dev/e2e; \
	done

# Runs the Windows build under Wine and the arm64 build under QEMU, each against that system's own Node.
test-cross: $(CROSS)/node-win-x64 $(CROSS)/node-linux-arm64
	@scripts/need wine x86_64-w64-mingw32-gcc qemu-aarch64 /usr/aarch64-linux-gnu/lib/libstdc++.so.6
	HEAPSPY_CROSS=$(CROSS) $(GO_TEST) -tags cross ./internal/dev/cross

$(CROSS)/node-%:
	@scripts/need npm
	mkdir -p $@.part
	cd $@.part && tar --extract --strip-components=1 --file "$$(npm pack --silent node-$*@22)" && rm *.tgz
	mv $@.part $@

$(CACHE)/node-%/bin/node:
	@scripts/need micromamba
	micromamba create --quiet --yes --prefix $(CACHE)/node-$* --channel conda-forge nodejs=$*

$(LINTER):
	@scripts/need micromamba
	micromamba create --quiet --yes --prefix $(CACHE)/golangci-lint --channel conda-forge golangci-lint=2

lint: lint-go lint-js lint-helper

# The linter's cache holds absolute paths, so one that another checkout filled gives false findings.
lint-go: $(LINTER)
	GOLANGCI_LINT_CACHE="$(CACHE)/lint$(CURDIR)" $(LINTER) run

lint-js: node_modules
	npx eslint .
	npx tsc --checkJs

# BENCH names the benchmarks to run; the default is all of them.
bench: build deps $(CACHE)/node-22/bin/node $(CACHE)/node-24/bin/node
	go run ./internal/dev/bench $(BENCH)

# PLATFORMS narrows it, as in PLATFORMS=linux/amd64.
dist:
	rm -rf dist
	go run ./internal/dev/release $(VERSION) dist $(PLATFORMS)

# Rewrites docs/reference.md, and adds what is new to testdata/contract.
generate:
	HEAPSPY_GENERATE=1 $(GO_TEST) -run 'TestReference|TestContract' ./internal/dev/release ./internal/dev/e2e

# The native helper is committed, so that go install works without a C compiler. This one builds it byte for byte.
$(ZIG):
	@scripts/need micromamba
	micromamba create --quiet --yes --prefix $(CACHE)/zig-$(ZIG_VERSION) --channel conda-forge zig=$(ZIG_VERSION)

helper: $(ZIG)
	$(MAKE) --always-make -C $(HELPER) ZIG=$(ZIG)

lint-helper: $(ZIG)
	mkdir -p bin/helper
	$(MAKE) --always-make -C $(HELPER) ZIG=$(ZIG) OUT=$(CURDIR)/bin/helper
	@for built in bin/helper/*.node; do \
		cmp $$built $(HELPER)/$${built##*/} || { echo "The helper differs from its source: run make helper" >&2; exit 1; }; \
	done

$(CACHE)/wasm-toolchain/bin/emcc:
	@scripts/need micromamba
	micromamba create --quiet --yes --prefix $(CACHE)/wasm-toolchain --channel conda-forge \
		emscripten=4.0.9 rust=1.96 rust-std-wasm32-unknown-unknown=1.96

wasm-testdata: $(CACHE)/wasm-toolchain/bin/emcc
	@scripts/need wasm-validate
	micromamba run --prefix $(CACHE)/wasm-toolchain $(MAKE) --always-make -C testdata/wasm
