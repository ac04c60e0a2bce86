ARCH ?= $(shell uname -m)
CPU := $(patsubst amd64,x86_64,$(patsubst arm64,aarch64,$(patsubst ppc64le,powerpc64le,$(ARCH))))
TARGET := $(patsubst riscv64,riscv64gc,$(CPU))-unknown-linux-gnu
# For another architecture: Debian's name for the cross compiler.
LINKER ?= $(CPU)-linux-gnu-gcc
CARGO_TARGET_DIR ?= target
RELEASE := $(CARGO_TARGET_DIR)/$(TARGET)/release
FERRULE_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/ferrule
WITH_HELM := PATH="$(FERRULE_CACHE)/kubernetes/bin:$$PATH"
BINARIES := sriovdp sriov multus ferrule hwtests

# One build and one lab at a time.
.NOTPARALLEL:
.PHONY: help demo test test-lab test-slow test-peers soak fuzz bench lint dist image manifests helm lab lab-up lab-push lab-down

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/\1\t\2/p' Makefile | expand -t 12

demo: lab ## Give two pods on two nodes a VF each, in the virtual lab
	dist/lab demo

test: lint lab ## Run the linters, the unit tests and the lab's tests
	scripts/test.sh all

test-lab: lab ## Run the lab's tests, or those with $(NAME) in their names
	scripts/test.sh lab $(NAME)

test-slow: lab ## Run the lab's tests that take too long for CI
	@scripts/packages.sh lint
	scripts/test.sh slow $(NAME)

test-peers: lab ## Run the tests that need the Go programs in the folder $(PEERS)
	PEERS="$(abspath $(or $(PEERS),$(error name a folder of the Go programs with PEERS=DIR)))" scripts/test.sh peers $(NAME)

soak: lab ## Abuse the components at length; $(SEED) picks the mishaps
	scripts/test.sh long $(NAME)

fuzz: ## Fuzz each parser, or $(NAME), for $(SECONDS) seconds
	fuzz/run.sh $(SECONDS) $(NAME)

bench: lab ## Measure the components, and beside them the Go programs in the folder $(PEERS)
	dist/lab run dist/load bench $(if $(PEERS),--peers "$(abspath $(PEERS))") $(NAME)

lint: helm ## Run the linters
	@scripts/packages.sh build lint
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	git ls-files -z '*.sh' .ci/run tests/lab/provision/init | xargs -0 shellcheck
	$(WITH_HELM) deploy/lint.sh

# Static, because CNI plugins run on the node's C library, which may be older than the builder's.
dist: ## Put static release binaries in dist/bin
	@scripts/packages.sh build
	RUSTFLAGS='-C target-feature=+crt-static$(if $(filter $(shell uname -m),$(ARCH) $(CPU)),, -C linker=$(LINKER))' \
	    cargo build --locked --release --target $(TARGET) --workspace --bins
	install -D -t dist/bin $(addprefix $(RELEASE)/,$(BINARIES))

image: dist ## Write OCI archives for $(ARCH) to dist
	@scripts/packages.sh image
	deploy/image.sh dist/bin dist $(ARCH)

manifests: helm ## Regenerate deploy/manifests from the chart
	$(WITH_HELM) deploy/manifests.sh

lab: dist
	@scripts/packages.sh image lab
	install -t dist $(addprefix $(RELEASE)/,lab load noop leaser)

lab-up: lab ## Start the demo's cluster and keep it
	dist/lab up

lab-push: lab ## Rebuild, and copy the binaries to the running nodes
	dist/lab push

lab-down: ## End the lab
	dist/lab down

helm:
	@scripts/packages.sh lab
	@tests/lab/provision/provision.sh "$(FERRULE_CACHE)" kubernetes
