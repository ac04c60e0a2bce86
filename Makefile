ARCH ?= $(shell uname -m)
CPU := $(patsubst amd64,x86_64,$(patsubst arm64,aarch64,$(patsubst ppc64le,powerpc64le,$(ARCH))))
export CARGO_TARGET_DIR ?= target
export FERRULE_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/ferrule
WITH_HELM := PATH="$(FERRULE_CACHE)/kubernetes/bin:$(FERRULE_CACHE)/bin:$$PATH"
BINARIES := sriovdp sriov multus whereabouts ferrule hwtests
DEMO_PROGRAMS := sriovdp sriov multus whereabouts ferrule lab

# One build and one lab at a time.
.NOTPARALLEL:
.PHONY: help demo test test-unit test-lab test-slow test-matrix test-peers soak fuzz bench lint dist image manifests
.PHONY: lab-up lab-push lab-down preflight lab-for-demo lab-for-tests lab helm

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/\1\t\2/p' Makefile | expand -t 13

demo: lab-for-demo ## Give two pods on two nodes a VF each, in the virtual lab
	dist/lab demo

test: preflight lint lab-for-tests ## Run the linters, the unit tests and the lab's tests
	scripts/test.sh all

test-unit: ## Run the tests that need no lab
	@scripts/packages.sh build image lab
	scripts/test.sh unit

test-lab: lab-for-tests ## Run the lab's tests, or those with $(NAME) in their names
	scripts/test.sh lab $(NAME)

test-slow: lab ## Run the lab's tests that take too long for CI, and the demo, on release binaries
	@scripts/packages.sh lint
	scripts/test.sh slow $(NAME)

test-matrix: lab-for-demo ## Run the main tests on other kernels, runtimes and architectures, or on the setup $(NAME)
	scripts/matrix.sh $(NAME)

test-peers: lab ## Run the tests that need the Go programs in the folder $(PEERS)
	PEERS="$(abspath $(or $(PEERS),$(error name a folder of the Go programs with PEERS=DIR)))" scripts/test.sh peers $(NAME)

soak: lab ## Abuse the components at length; $(SEED) picks the mishaps
	scripts/test.sh long $(NAME)
	$(if $(NAME),,scripts/test.sh million)

fuzz: ## Fuzz each parser, or $(NAME), for $(SECONDS) seconds
	fuzz/run.sh $(SECONDS) $(NAME)

bench: lab ## Measure the components, and beside them the Go programs in the folder $(PEERS)
	dist/lab run dist/load bench $(if $(PEERS),--peers "$(abspath $(PEERS))") $(NAME)

lint: helm ## Run the linters
	@scripts/packages.sh build lint
	@scripts/promtool.sh "$(FERRULE_CACHE)/bin"
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	git ls-files -z '*.sh' .ci/run tests/lab/provision/init | xargs -0 shellcheck --external-sources
	$(WITH_HELM) deploy/lint.sh

dist: ## Put static release binaries for $(ARCH) in dist/bin
	@scripts/packages.sh build
	@scripts/build.sh release $(CPU) $(BINARIES)
	install -D -t dist/bin $(addprefix dist/lab-bin/,$(BINARIES))
	ln -sf ferrule dist/bin/kubectl-ferrule
	ln -sf ferrule dist/bin/multus-daemon
	ln -sf multus dist/bin/multus-shim

image: dist ## Write OCI archives for $(ARCH) to dist
	@scripts/packages.sh image
	deploy/image.sh dist/bin dist $(ARCH)

manifests: helm ## Regenerate deploy/manifests from the chart
	$(WITH_HELM) deploy/manifests.sh

lab-up: lab-for-demo ## Start the demo's cluster and keep it
	dist/lab up

lab-push: lab-for-tests ## Rebuild, and copy the binaries to the running nodes
	dist/lab push

lab-down: ## End the lab
	dist/lab down

preflight:
	@scripts/preflight.sh "$(FERRULE_CACHE)" "$(CARGO_TARGET_DIR)"

lab-for-demo: preflight
	@scripts/prepare-lab.sh lab $(DEMO_PROGRAMS)

lab-for-tests: preflight
	@scripts/prepare-lab.sh lab $(BINARIES) lab load

# The lab on the binaries that ship.
lab: preflight dist
	@scripts/prepare-lab.sh release lab load noop leaser
	install -t dist $(addprefix dist/lab-bin/,load noop leaser)

helm:
	@scripts/packages.sh lab
	@tests/lab/provision/provision.sh "$(FERRULE_CACHE)" kubernetes
