GO ?= go
PREFIX ?= /usr/local
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
COMMIT ?= $(shell git rev-parse HEAD 2>/dev/null)
LDFLAGS = -X goyolox/cli.release=$(VERSION) -X goyolox/cli.commit=$(COMMIT)

# The packages in which goroutines share memory.
CONCURRENT = ./allreduce/... ./augment/... ./cpu/... ./data/... ./engine/... ./internal/step/...

.DEFAULT_GOAL := build
.PHONY: build demo test test-race test-integration test-release lint clean

-include cuda.mk

build:
	$(GO) build -tags '$(TAGS)' -ldflags '$(LDFLAGS)' -o bin/goyolox .

demo: build
	bin/goyolox demo

test:
	$(GO) test ./...

test-race:
	$(GO) test -race -short $(CONCURRENT)

clean:
	rm -rf bin dist
