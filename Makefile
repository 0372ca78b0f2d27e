# The programs are static. Tests and tools use the same setting, to share one build cache.
export CGO_ENABLED := 0
# Tests run the programs in this folder and build none themselves.
export LAB_BIN := $(CURDIR)/bin

# The packages whose tests depend on the kernel's cgroup version.
V2_PACKAGES := internal/lab publisher publisher/cgroup internal/e2e

.PHONY: chaos run build test test-v2 lint bench clean

run: build
	@exec bin/usagebus up $(ARGS)

build:
	go build -o bin/ ./cmd/...

# Results are never cached, as Go cannot see the kernel or the programs change.
# Most tests wait more than they compute, so several packages run at once.
test: build
	go test -count=1 -p 4 $(ARGS) ./...

test-v2: build
	go test -c -o bin/v2/ $(addprefix ./,$(V2_PACKAGES))
	internal/lab/v2-host env CI=true LAB_BIN='$(LAB_BIN)' sh -ec \
		'for package in $(V2_PACKAGES); do echo $$package; (cd $$package; "$$LAB_BIN/v2/$${package##*/}.test" -test.short $(ARGS)); done'

SEED ?= 1
FAULTS ?= 200
chaos: build
	go test -count=1 -v -timeout=0 -run='TestChaos/$(ON)' ./internal/chaos -seed=$(SEED) -faults=$(FAULTS)

lint: bin/golangci-lint
	go vet ./...
	bin/golangci-lint run

bin/golangci-lint: .tools/go.mod .tools/go.sum
	go build -C .tools -ldflags='-s -w' -o ../$@ github.com/golangci/golangci-lint/v2/cmd/golangci-lint

bench: build
	go build -o bin/bench ./internal/bench
	bin/bench $(ARGS)

clean:
	rm -rf bin
