# Written for GNU Make 3.81, which macOS ships. ARGS goes to the program that a target runs: stowd, the
# comparison or pytest.

CARGO ?= cargo
PYTHON ?= python3
HELM ?= helm
DOCKER ?= docker
# The name that `dist-image` gives the image, and that `dist-chart` puts in the chart.
IMAGE ?= stowd

TARGET_DIR := $(or $(CARGO_TARGET_DIR),target)
DEV_BIN := $(TARGET_DIR)/debug/stowd
RELEASE_BIN := $(TARGET_DIR)/release/stowd

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
PLATFORM := $(shell uname -sm | sed 's/Linux /linux-/; s/Darwin /macos-/; s/aarch64/arm64/')
DIST := $(TARGET_DIR)/dist
STAGE := $(TARGET_DIR)/dist-stage
PACKAGE := stowd-$(VERSION)-$(PLATFORM)
SHA256 := $(if $(shell command -v sha256sum),sha256sum,shasum -a 256)

VENV := .tools/venv
ACTIONLINT := .tools/actionlint/bin/actionlint
BIOME := .tools/biome/bin/biome
DENY := .tools/deny/bin/cargo-deny
CLIENTS := .tools/clients
PYTEST := $(VENV)/bin/python -m pytest
ON_POSTGRES := PYTHONPATH=tests $(VENV)/bin/python -m harness.postgres

.PHONY: run test lint fuzz soak bench test-postgres test-services test-root release debug tools dist dist-chart dist-image version

run:
	$(CARGO) run --release --locked -- serve $(ARGS)

test: $(VENV)/installed
	$(CARGO) test --locked
	$(CARGO) build --locked
	STOWD_BIN="$(DEV_BIN)" $(PYTEST) -n 2 tests/clients $(ARGS)

# Needs micromamba, for actionlint, Biome and cargo-deny.
lint: $(VENV)/installed $(VENV)/installed-lint $(ACTIONLINT) $(BIOME) $(DENY)
	$(CARGO) fmt --check
	rustfmt --check --edition 2024 fuzz/src/main.rs
	$(CARGO) clippy --locked --all-targets -- -D warnings
	$(DENY) --locked check licenses sources
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy --strict bench
	$(BIOME) ci --error-on-warnings
	$(VENV)/bin/shellcheck .ci/run
	$(ACTIONLINT) -shellcheck $(VENV)/bin/shellcheck .github/workflows/*.yml

# Needs cargo-fuzz. The fuzzer's own options, such as -max_total_time=60, go in ARGS.
PARSERS ?= chunks authorization xml policy form range frames config
fuzz:
	cp Cargo.lock fuzz/
	for parser in $(PARSERS); do \
		mkdir -p fuzz/corpus/$$parser && STOWD_PARSER=$$parser $(CARGO) fuzz run --sanitizer none parsers \
			fuzz/corpus/$$parser -- -max_total_time=600 $(ARGS) || exit; \
	done

# Needs Linux.
soak: release
	$(PYTHON) bench/soak.py "$(RELEASE_BIN)" $(ARGS)

# Needs Linux, nginx and PostgreSQL's server programs.
bench: release
	$(PYTHON) bench/compare.py "$(RELEASE_BIN)" $(ARGS)
	$(PYTHON) bench/scale.py "$(RELEASE_BIN)"
	$(PYTHON) bench/listings.py "$(RELEASE_BIN)"
	$(PYTHON) bench/background.py "$(RELEASE_BIN)"
	$(PYTHON) bench/replication.py "$(RELEASE_BIN)"
	$(PYTHON) bench/console.py "$(RELEASE_BIN)"
	$(PYTHON) bench/policy_cost.py "$(RELEASE_BIN)"
	$(PYTHON) bench/event_cost.py "$(RELEASE_BIN)"
	$(PYTHON) bench/gateways.py "$(RELEASE_BIN)"

# Needs Debian, micromamba and the packages that .ci/run installs. The tests start every server.
test-services: debug $(VENV)/installed-services $(CLIENTS)/installed
	PATH="$(CURDIR)/$(CLIENTS)/bin:$$PATH" STOWD_BIN="$(DEV_BIN)" $(PYTEST) -n 2 --dist loadfile --no-loadscope-reorder \
		tests/services $(ARGS)

# The tests of `test` that can use PostgreSQL as the index, on it. Needs Debian's postgresql, and starts its own server.
test-postgres: debug $(VENV)/installed
	$(ON_POSTGRES) $(CARGO) test --locked --test integration -- --include-ignored ::postgres:: wire::
	STOWD_BIN="$(DEV_BIN)" $(ON_POSTGRES) $(PYTEST) -n 2 tests/clients $(ARGS)

# Needs Linux, root, loop devices and mkfs.ext4.
test-root: debug $(VENV)/installed
	STOWD_BIN="$(DEV_BIN)" $(PYTEST) -n 2 tests/root $(ARGS)

release:
	$(CARGO) build --release --locked

debug:
	$(CARGO) build --locked

# This machine's binary, as an archive with its checksum.
dist: release
	rm -rf "$(STAGE)/$(PACKAGE)"
	mkdir -p "$(STAGE)/$(PACKAGE)" "$(DIST)"
	cp -R "$(RELEASE_BIN)" LICENSE README.md CONTRIBUTING.md SECURITY.md config docs deploy/systemd/stowd.service "$(STAGE)/$(PACKAGE)"
	strip "$(STAGE)/$(PACKAGE)/stowd"
	COPYFILE_DISABLE=1 tar -czf "$(DIST)/$(PACKAGE).tar.gz" -C "$(STAGE)" $(PACKAGE)
	cd "$(DIST)" && $(SHA256) $(PACKAGE).tar.gz >$(PACKAGE).tar.gz.sha256

dist-chart:
	rm -rf "$(STAGE)/chart"
	mkdir -p "$(STAGE)" "$(DIST)"
	cp -R deploy/helm/stowd "$(STAGE)/chart"
	sed 's|^  repository: .*|  repository: $(IMAGE)|' deploy/helm/stowd/values.yaml >"$(STAGE)/chart/values.yaml"
	$(HELM) package "$(STAGE)/chart" --version $(VERSION) --app-version $(VERSION) --destination "$(DIST)"
	cd "$(DIST)" && $(SHA256) stowd-$(VERSION).tgz >stowd-$(VERSION).tgz.sha256

dist-image:
	$(DOCKER) build --file deploy/Containerfile --tag $(IMAGE):$(VERSION) .

version:
	@echo $(VERSION)

# What the tests and the linters install.
tools: $(ACTIONLINT) $(BIOME) $(DENY) $(VENV)/installed-lint $(VENV)/installed-services $(CLIENTS)/installed

$(VENV)/installed: tests/requirements.txt
	$(PYTHON) -m venv --clear $(VENV)
	$(VENV)/bin/python -m pip install --quiet -r $<
	touch $@

$(VENV)/installed-%: tests/requirements-%.txt $(VENV)/installed
	$(VENV)/bin/python -m pip install --quiet -r $<
	touch $@

$(ACTIONLINT):
	micromamba create --quiet --yes --prefix "$(CURDIR)/.tools/actionlint" --override-channels --channel conda-forge \
		actionlint=1.7.12

$(BIOME):
	micromamba create --quiet --yes --prefix "$(CURDIR)/.tools/biome" --override-channels --channel conda-forge biome=2.4.10

$(DENY):
	micromamba create --quiet --yes --prefix "$(CURDIR)/.tools/deny" --override-channels --channel conda-forge \
		cargo-deny=0.19.0

$(CLIENTS)/installed: tests/services/conda-packages.txt
	rm -rf $(CLIENTS)
	micromamba create --quiet --yes --prefix "$(CURDIR)/$(CLIENTS)" --override-channels --channel conda-forge --file $<
	# Unpacked and not installed, since its package starts a service on every interface.
	cd $(CLIENTS) && apt-get download --quiet docker-registry && dpkg-deb --extract docker-registry_*.deb registry
	cp $(CLIENTS)/registry/usr/bin/docker-registry $(CLIENTS)/bin/
	touch $@
