# Each target installs what it needs. CONTRIBUTING.md describes them.

PYTHON ?= python3
VENV ?= build/venv
JOBS ?= $(shell nproc)
PREFIX ?= /usr/local
FUZZ_SECONDS ?= 300
FAULTS ?= all

BIN := $(abspath $(VENV))/bin
TOOLS := $(CURDIR)/build/tools
SEAWEEDFS := $(CURDIR)/build/seaweedfs
EMULATORS := $(CURDIR)/build/emulators
export PATH := $(CURDIR)/build/release:$(BIN):$(SEAWEEDFS)/bin:$(PATH)
export PYTHONPATH := $(CURDIR)/build/release/python
# Apache's Parquet test files are not part of the repository.
export LAKEDEX_PARQUET_FILES ?= $(realpath ../shared/parquet-files)
# Nothing that a target runs asks a cloud's metadata service for credentials.
export AWS_EC2_METADATA_DISABLED := true
export NO_GCE_CHECK := true
export AZURE_TOKEN_CREDENTIALS := EnvironmentCredential

WERROR := $(if $(filter true,$(CI)),ON,OFF)
# Elsewhere the tests of the wheel are skipped.
WHEEL := $(and $(filter x86_64,$(shell uname -m)),$(wildcard /etc/debian_version),wheel)
CMAKE := cmake -S . -G Ninja --log-level=WARNING -DLAKEDEX_WERROR=$(WERROR)
C_FILES = $(shell find $(wildcard include src cli duckdb java python plugins tests fuzz bench) -name '*.[ch]')
CTEST := ctest --output-on-failure --no-tests=error -j $(JOBS) --test-dir
PYTEST := $(BIN)/pytest -n $(JOBS) --dist loadfile
REMOTE_TESTS := $(wildcard $(addprefix tests/python/test_,s3.py clouds.py *_rest.py catalogs_on_s3.py))
# It compiles everything once more, so it is left to `make soak`.
SOURCE_INSTALL := tests/python/test_wheel.py::test_pip_installs_from_a_git_url

.PHONY: all install wheel java demo test quick races soak coverage lint abi format bench fuzz fresh clean
.PHONY: release release-with-tests sanitized thread-sanitized
.PHONY: debian-build debian-demo debian-java debian-test debian-wheel debian-fresh jars seaweedfs emulators

all: release

install: debian-build
	$(CMAKE) -B build/install -DLAKEDEX_PYTHON=OFF -DCMAKE_INSTALL_PREFIX=$(PREFIX) \
	    -DCMAKE_INSTALL_LIBDIR=lib
	cmake --build build/install --target install

wheel: debian-wheel $(TOOLS)/installed build/bundled/installed
	PATH=$(TOOLS)/bin:$$PATH scripts/build-wheel

# The jar takes the wheel's library where there is one, since that needs nothing installed.
java: debian-java release $(WHEEL)
	cmake -B build/release -S . --log-level=WARNING -DLAKEDEX_JAVA=ON
	cmake --build build/release --target lakedex_jni
	install -D -t build/java/native build/$(or $(WHEEL),release)/liblakedex.so.0 \
	    build/release/java/liblakedex_jni.so
	mvn --batch-mode --quiet -f java package

demo: debian-demo release $(VENV)/demo.installed
	$(BIN)/python scripts/demo.py build/demo

# Downloads run beside the compiler.
test: debian-test
	$(MAKE) -j4 $(WHEEL) $(VENV)/test.installed jars seaweedfs emulators sanitized
	$(MAKE) --assume-old=wheel java
	$(MAKE) races
	$(MAKE) lint abi
	$(CTEST) build/release
	$(CTEST) build/asan
	$(PYTEST) --durations=15 --deselect $(SOURCE_INSTALL)
	LAKEDEX_COMMAND=build/asan/lakedex $(PYTEST) $(REMOTE_TESTS) -k sanitized
	LAKEDEX_COMMAND=build/asan/lakedex $(PYTEST) tests/python/test_cli*.py tests/python/test_fuzz.py

quick: release-with-tests $(VENV)/test.installed
	$(CTEST) build/release
	$(PYTEST) -m 'not slow'

races: thread-sanitized $(VENV)/test.installed
	LAKEDEX_BUILD=build/tsan $(BIN)/pytest -n $(JOBS) tests/python/test_threads.py

soak: races release-with-tests fuzz $(WHEEL) seaweedfs emulators
	$(BIN)/pytest $(SOURCE_INSTALL)
	LAKEDEX_COMMAND=build/tsan/lakedex $(PYTEST) tests/python/test_s3.py tests/python/test_clouds.py -k sanitized
	LAKEDEX_FAULTS=$(FAULTS) $(BIN)/pytest -n $(JOBS) -rP tests/python/test_faults.py
	LAKEDEX_FAULTS=stacks $(PYTEST) tests/python/test_paimon_rest.py -k out_of_memory

# Atomic counters would be far slower. Without them, threads can leave a count inexact or negative.
coverage: debian-test java $(VENV)/test.installed jars seaweedfs emulators
	CFLAGS="--coverage -fprofile-update=single -O1" $(CMAKE) -B build/coverage \
	    -DCMAKE_BUILD_TYPE=None -DPython_EXECUTABLE=$(BIN)/python -DLAKEDEX_TESTS=ON
	cmake --build build/coverage
	find build/coverage -name '*.gcda' -delete
	$(CTEST) build/coverage
	LAKEDEX_BUILD=build/coverage $(PYTEST)
	gcovr --filter src/ --gcov-ignore-parse-errors --fail-under-line 90 build/coverage

lint: release-with-tests $(VENV)/test.installed
	@clang-format --dry-run --Werror $(C_FILES)
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest --mypy-config-file pyproject.toml lakedex._native
	$(BIN)/python scripts/check_layers.py
	clang-tidy --quiet src/simd/neon.c -- --target=aarch64-linux-gnu -std=c11 -Isrc
	run-clang-tidy -quiet -j $(JOBS) -p build/release > build/tidy.log 2>&1 || \
	    { grep -v -e '^clang-tidy' -e 'warnings* generated' build/tidy.log; false; }

# `make abi ABI=--update` records additions.
abi: debian-test
	$(CMAKE) -B build/abi -DLAKEDEX_PYTHON=OFF -DCMAKE_BUILD_TYPE=Debug
	cmake --build build/abi --target lakedex
	$(PYTHON) scripts/check_abi.py build/abi/liblakedex.so $(ABI)

format: debian-test $(VENV)/test.installed
	@clang-format -i $(C_FILES)
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

bench: debian-test release $(VENV)/bench.installed build/lucene/installed
	scripts/install-debian-packages requirements/debian-bench.txt
	$(BIN)/python bench/run.py $(BENCH)

# Every target, or those in FUZZ_TARGETS.
fuzz: debian-test release $(VENV)/test.installed
	CC=clang $(CMAKE) -B build/fuzz -DLAKEDEX_PYTHON=OFF -DCMAKE_BUILD_TYPE=None \
	    -DLAKEDEX_SANITIZE=address,undefined,fuzzer-no-link
	cmake --build build/fuzz --target fuzzer
	cd tests/python && $(BIN)/python -m support.seeds $(CURDIR)/build/fuzz/seeds
	JOBS=$(JOBS) fuzz/run $(FUZZ_SECONDS) $(FUZZ_TARGETS)

# Every stage, or those in STAGES.
fresh: debian-fresh
	scripts/fresh $(STAGES)

clean:
	rm -rf build

# ---- Builds ----

release: debian-build $(VENV)/pyvenv.cfg
	$(CMAKE) -B build/release -DPython_EXECUTABLE=$(BIN)/python
	cmake --build build/release

release-with-tests: debian-test $(VENV)/pyvenv.cfg
	$(CMAKE) -B build/release -DPython_EXECUTABLE=$(BIN)/python -DLAKEDEX_TESTS=ON -DLAKEDEX_JAVA=ON
	cmake --build build/release

sanitized: debian-test
	$(CMAKE) -B build/asan -DLAKEDEX_PYTHON=OFF -DLAKEDEX_TESTS=ON \
	    -DLAKEDEX_SANITIZE=address,undefined
	cmake --build build/asan

thread-sanitized: debian-test
	$(CMAKE) -B build/tsan -DLAKEDEX_PYTHON=OFF -DLAKEDEX_TESTS=ON -DLAKEDEX_SANITIZE=thread
	cmake --build build/tsan --target share_table lakedex_cli

# ---- Set-up ----

debian-demo debian-java debian-test debian-wheel: debian-build
# One apt at a time: `make test` has these before it starts its parallel part.
debian-test: debian-wheel
debian-build debian-demo debian-java debian-test debian-wheel debian-fresh:
	@scripts/install-debian-packages requirements/$@.txt

$(VENV)/pyvenv.cfg: | debian-build
	$(PYTHON) -m venv $(VENV)

$(VENV)/%.installed: requirements/%.txt requirements/demo.txt requirements/pins.txt | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -r $<
	touch $@

# An environment of their own lets these work while pip fills the other.
$(TOOLS)/installed: requirements/tools.txt requirements/pins.txt | debian-build
	$(PYTHON) -m venv --clear $(TOOLS)
	$(TOOLS)/bin/python -m pip install --quiet --disable-pip-version-check -r $<
	touch $@

build/%/conda.installed: requirements/conda-%.txt | $(TOOLS)/installed
	$(TOOLS)/bin/python scripts/install_conda_packages.py $< $(@D)
	touch $@

seaweedfs: build/seaweedfs/conda.installed

# Without scripts, no package can download or report anything while it is installed. Go builds
# faster without optimising.
build/emulators/installed: export PATH := $(EMULATORS)/bin:$(PATH)
build/emulators/installed: export NODE_EXTRA_CA_CERTS ?= /etc/ssl/certs/ca-certificates.crt
build/emulators/installed: build/emulators/conda.installed
	npm install --global --prefix $(EMULATORS) --ignore-scripts --no-audit --no-fund \
	    --no-update-notifier --loglevel error azurite@3.37.0
	GOBIN=$(EMULATORS)/bin GOTOOLCHAIN=local CGO_ENABLED=0 \
	    go install -gcflags=all='-N -l -dwarf=false' github.com/fsouza/fake-gcs-server@v1.56.1
	touch $@

emulators: build/emulators/installed

build/bundled/installed: requirements/bundled.txt scripts/build-bundled-libraries \
                         cmake/manylinux.cmake build/sysroot/conda.installed | debian-wheel
	rm -rf build/wheel
	scripts/build-bundled-libraries $(@D)
	touch $@

build/jars/installed: tests/java/pom.xml | debian-test
	mvn --batch-mode --quiet -f $< dependency:copy-dependencies -DoutputDirectory=$(CURDIR)/$(@D)
	touch $@

# Iceberg and Delta Lake lag behind Spark, so their writers get an older one.
build/spark-writers/installed: requirements/spark-writers.txt tests/java/spark-writers.xml \
                               | build/jars/installed $(TOOLS)/installed
	rm -rf $(@D)/python $(@D)/jars
	$(TOOLS)/bin/python -m pip install --quiet --disable-pip-version-check --no-deps --no-compile \
	    --target $(@D)/python -r $<
	mvn --batch-mode --quiet -f tests/java/spark-writers.xml dependency:copy-dependencies \
	    -DincludeGroupIds=org.apache.iceberg,io.delta,io.unitycatalog \
	    -DoutputDirectory=$(CURDIR)/$(@D)/jars
	touch $@

build/lucene/installed: build/lucene/conda.installed | debian-test
	mvn --batch-mode --quiet dependency:copy -Dartifact=org.apache.lucene:lucene-core:10.6.0 \
	    -DoutputDirectory=$(CURDIR)/$(@D)/jars
	touch $@

jars: build/jars/installed build/spark-writers/installed
