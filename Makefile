# RABBITMQ_VERSION picks the broker that demo, test, soak and bench start.

.PHONY: build demo test soak bench lint dist

build:
	CGO_ENABLED=0 go build -trimpath -o bin/rmqtf ./cmd/rmqtf

demo: build
	scripts/broker run sh -ec 'bin/rmqtf apply examples --auto-approve; echo; echo "The second plan:"; bin/rmqtf plan examples --detailed-exitcode'

test:
	scripts/broker install
	go test -count 1 -timeout 18m $(TESTFLAGS) ./...

soak:
	scripts/broker install
	RMQTF_TEST_SOAK=1 go test -count 1 -timeout 90m $(TESTFLAGS) ./e2e

BENCH = .
bench:
	scripts/broker install
	cd e2e && go test -run '^$$' -bench '$(value BENCH)' -benchtime 1x -timeout 90m

lint:
	go build ./...
	go vet ./...
	golangci-lint run
	shellcheck .ci/run scripts/*
	actionlint .github/workflows/*.yml examples/ci/github/*.yml

dist:
	goreleaser release --snapshot --clean
