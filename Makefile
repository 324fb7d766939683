# Written for GNU Make 3.81, which macOS ships. ARGS goes to the program that a target runs: stowd, the
# comparison or pytest.

CARGO ?= cargo
PYTHON ?= python3

TARGET_DIR := $(or $(CARGO_TARGET_DIR),target)
DEV_BIN := $(TARGET_DIR)/debug/stowd
RELEASE_BIN := $(TARGET_DIR)/release/stowd

VENV := .tools/venv
CLIENTS := .tools/clients
PYTEST := $(VENV)/bin/python -m pytest

.PHONY: run test lint bench test-services test-root release debug tools

run:
	$(CARGO) run --release --locked -- serve $(ARGS)

test: $(VENV)/installed
	$(CARGO) test --locked
	$(CARGO) build --locked
	STOWD_BIN="$(DEV_BIN)" $(PYTEST) -n 2 tests/clients $(ARGS)

lint: $(VENV)/installed $(VENV)/installed-lint
	$(CARGO) fmt --check
	$(CARGO) clippy --locked --all-targets -- -D warnings
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy --strict bench
	$(VENV)/bin/shellcheck .ci/run

bench: release
	$(PYTHON) bench/compare.py "$(RELEASE_BIN)" $(ARGS)
	$(PYTHON) bench/replication.py "$(RELEASE_BIN)"
	test ! -d /proc || $(PYTHON) bench/policy_cost.py "$(RELEASE_BIN)"
	test ! -d /proc || $(PYTHON) bench/event_cost.py "$(RELEASE_BIN)"

# Needs Debian, micromamba and the packages that .ci/run installs. The tests start every server.
test-services: debug $(VENV)/installed-services $(CLIENTS)/installed
	PATH="$(CURDIR)/$(CLIENTS)/bin:$$PATH" STOWD_BIN="$(DEV_BIN)" $(PYTEST) -n 2 --dist loadfile --no-loadscope-reorder \
		tests/services $(ARGS)

# Needs Linux, root, loop devices and mkfs.ext4.
test-root: debug $(VENV)/installed
	STOWD_BIN="$(DEV_BIN)" $(PYTEST) -n 2 tests/root $(ARGS)

release:
	$(CARGO) build --release --locked

debug:
	$(CARGO) build --locked

# What the tests and the linters install.
tools: $(VENV)/installed-lint $(VENV)/installed-services $(CLIENTS)/installed

$(VENV)/installed: tests/requirements.txt
	$(PYTHON) -m venv --clear $(VENV)
	$(VENV)/bin/python -m pip install --quiet -r $<
	touch $@

$(VENV)/installed-%: tests/requirements-%.txt $(VENV)/installed
	$(VENV)/bin/python -m pip install --quiet -r $<
	touch $@

$(CLIENTS)/installed: tests/services/conda-packages.txt
	rm -rf $(CLIENTS)
	micromamba create --quiet --yes --prefix "$(CURDIR)/$(CLIENTS)" --override-channels --channel conda-forge --file $<
	# Unpacked and not installed, since its package starts a service on every interface.
	cd $(CLIENTS) && apt-get download --quiet docker-registry && dpkg-deb --extract docker-registry_*.deb registry
	cp $(CLIENTS)/registry/usr/bin/docker-registry $(CLIENTS)/bin/
	touch $@
