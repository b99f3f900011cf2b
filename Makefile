# Each target first installs what it needs and lacks (scripts/setup).
BUILD ?= build
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
PYTEST_FLAGS ?=
# The system's, so that the tests can use Debian's PyTorch.
PYTHON ?= /usr/bin/python3
# If this is empty, `test` leaves out the CUDA plug-in, which is slow to build. It is set where there is an NVIDIA card.
WITH_PLUGIN ?= $(FUSEGRAD_HAS_GPU)$(wildcard /dev/nvidiactl)$(shell nvidia-smi -L 2>/dev/null | grep ^GPU)

VENV := build/venv
DEMO_VENV := build/demo-venv
RECENT := build/recent
WHEEL_VENV := build/wheel-venv
BUNDLE_PYTHON := build/python-3.12/bin/python
MICROMAMBA := $(shell command -v micromamba)
BENCH_VENV := build/bench-venv
BENCH_PYTHON := $(BENCH_VENV)/bin/python
PIP = $(@D)/bin/pip install --quiet --no-compile --disable-pip-version-check
# The venv's packages are byte-compiled as they are first imported, which is far quicker than compiling them
# all.
PYTEST = FUSEGRAD_BUILD=$(BUILD) PYTHONDONTWRITEBYTECODE= $(VENV)/bin/pytest
# So that another checkout, or a wheel, can reuse what this one has compiled.
export CCACHE_BASEDIR := $(CURDIR)
CONFIGURE = cmake -S . -G Ninja -DCMAKE_CXX_COMPILER_LAUNCHER=ccache -DCMAKE_CUDA_COMPILER_LAUNCHER=ccache \
            --log-level=WARNING

.PHONY: all ceres configure configure-python python demo test test-cuda test-emulator test-sanitizers test-asan test-tsan test-packages test-recent test-arm test-debian test-usual-build test-full wheel bench gpu-bundle gpu-report nvcc lint format clean

all: configure
	cmake --build $(BUILD) -j $(JOBS) --target product

configure:
	@scripts/setup build
	$(CONFIGURE) -B $(BUILD) $(CMAKE_FLAGS)

configure-python: $(VENV)/installed
	@scripts/setup build
	$(CONFIGURE) -B $(BUILD) -DFUSEGRAD_PYTHON=ON -DPython_EXECUTABLE=$(CURDIR)/$(VENV)/bin/python $(CMAKE_FLAGS)

# The package, for use from here: PYTHONPATH=build/python build/venv/bin/python
python: configure-python
	cmake --build $(BUILD) -j $(JOBS) --target fusegrad_python

demo: configure $(DEMO_VENV)/installed
	cmake --build $(BUILD) -j $(JOBS) --target fusegrad_cli
	@rm -rf $(BUILD)/demo
	$(BUILD)/bin/fusegrad demo --folder $(BUILD)/demo
	$(DEMO_VENV)/bin/python examples/plot_demo.py $(BUILD)/demo

ceres:
	@scripts/setup ceres

test: ceres configure-python
	cmake --build $(BUILD) -j $(JOBS) --target $(if $(WITH_PLUGIN),all,without_plugin)
	ctest --test-dir $(BUILD) -j $(JOBS) --progress --output-on-failure --no-tests=error
	$(PYTEST) $(PYTEST_FLAGS)

# Runs `test` with the real plug-in, on any machine that has nvcc.
test-cuda:
	$(MAKE) test WITH_PLUGIN=yes

# The CUDA kernels on the emulator, under ASan with UBSan and under TSan.
test-emulator: configure
	cmake --build $(BUILD) -j $(JOBS) --target sanitized_emulators
	FUSEGRAD_SANITIZED_EMULATORS=1 ctest --test-dir $(BUILD) -j $(JOBS) --output-on-failure --no-tests=error -L sanitized_emulator

test-sanitizers: test-asan test-tsan

# The interpreter is not instrumented. It needs ASan loaded first, and the C++ library so that ASan finds its
# `throw`. It never frees all that it holds, and its own allocator would hide its objects from ASan.
PRELOAD_ASAN = LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
               ASAN_OPTIONS=detect_leaks=0 PYTHONMALLOC=malloc
BINDING_TESTS := tests/python tests/stored/pickles tests/stored/tracks tests/service/test_examples.py
QUICK_TESTS := -m 'not slow and not long'

# The outside project of the install tests is built for no sanitizer. pytest's usual capture would lose a report.
test-asan: override BUILD := build/asan
test-asan: $(VENV)/installed
	$(MAKE) test BUILD=$(BUILD) PYTEST_FLAGS="$(QUICK_TESTS) $(addprefix --ignore=,tests/install $(BINDING_TESTS))" \
	  CMAKE_FLAGS="-DFUSEGRAD_SANITIZE=address,undefined $(CMAKE_FLAGS)"
	$(PRELOAD_ASAN) $(PYTEST) --capture=sys $(QUICK_TESTS) $(BINDING_TESTS)

# The node's threads and MQTT's. oneTBB is not built for TSan, so they run on one core, where it starts no threads.
test-tsan: override BUILD := build/tsan
test-tsan: $(VENV)/installed
	@scripts/setup build
	$(CONFIGURE) -B $(BUILD) -DFUSEGRAD_SANITIZE=thread -DFUSEGRAD_CUDA=OFF
	cmake --build $(BUILD) -j $(JOBS) --target node_tests fusegrad_cli test_neighbor test_relay
	taskset -c 0 $(BUILD)/bin/node_tests --gtest_brief=1
	taskset -c 0 env $(PYTEST) $(addprefix tests/service/test_,$(addsuffix .py,failures node odd_brokers security state_file))

# A wheel, and pip install of the last commit, each in a fresh environment.
test-packages: python wheel
	CMAKE_ARGS="$(CMAKE_FLAGS)" $(PYTEST) -m slow tests/python

# Tests the usual build with today's PyTorch, NumPy and Mosquitto from conda-forge.
ifeq ($(MICROMAMBA),)
test-recent:
	@echo "Skipped: the tests with a recent PyTorch and Mosquitto need micromamba."
else
test-recent: python $(RECENT)/installed
	cmake --build $(BUILD) -j $(JOBS) --target fusegrad_cli
	FUSEGRAD_BUILD=$(BUILD) PYTHONDONTWRITEBYTECODE= $(RECENT)/bin/python -m pytest \
	  $(addprefix tests/python/test_,$(addsuffix .py,autograd batches good_guest normalise torch_transforms training))
	$(PYTEST) tests/service/test_network.py -k recent
endif

test-arm:
	@scripts/setup build && scripts/setup arm
	$(CONFIGURE) -B build/arm --toolchain cmake/aarch64.cmake -DFUSEGRAD_CLI=OFF -DFUSEGRAD_CUDA=OFF
	cmake --build build/arm -j $(JOBS) --target engine_tests
	seq 0 $$(($(JOBS) - 1)) | xargs -P $(JOBS) -I {} env GTEST_TOTAL_SHARDS=$(JOBS) GTEST_SHARD_INDEX={} \
	  qemu-aarch64 build/arm/bin/engine_tests --gtest_brief=1

# A newcomer's machine: a bare Debian 13, with no CUDA toolkit and no shared data.
test-debian:
	scripts/on-debian trixie demo test

# These share one build, so they take turns.
test-usual-build:
	$(MAKE) -j 1 test-cuda test-emulator test-packages test-recent

# Two parts run at once, since pytest keeps only one core busy. Two runs of apt could not, so it goes first.
test-full: ceres $(VENV)/installed
	@scripts/setup build && scripts/setup arm && scripts/setup debian
	$(MAKE) -j 2 --output-sync test-usual-build test-asan test-debian test-arm test-tsan

# A wheel that carries its libraries. ccache finds the ordinary build's objects, since this one is as deep.
wheel: $(WHEEL_VENV)/installed
	@scripts/setup build
	rm -rf build/wheel build/bare-wheel
	CMAKE_ARGS="-DCMAKE_CXX_COMPILER=$${CXX:-c++} -DCMAKE_CXX_COMPILER_LAUNCHER=ccache -DCMAKE_CUDA_COMPILER_LAUNCHER=ccache $(CMAKE_FLAGS)" \
	  $(WHEEL_VENV)/bin/pip wheel --quiet --no-deps -Cbuild-dir=build-wheel -w build/bare-wheel .; \
	  built=$$?; rm -rf build-wheel; exit $$built
	PATH=$(CURDIR)/$(WHEEL_VENV)/bin:$$PATH auditwheel repair -w build/wheel build/bare-wheel/*.whl

bench: python $(BENCH_VENV)/installed
	cmake --build $(BUILD) -j $(JOBS) --target benchmarks
	$(BUILD)/bin/fusegrad_bench
	$(BUILD)/bin/fusegrad_bench_menu
	$(BUILD)/bin/fusegrad_bench_robust
	$(BUILD)/bin/fusegrad_bench_shapes
	$(BUILD)/bin/fusegrad_bench_tracker
	PYTHONPATH=$(BUILD)/python $(BENCH_PYTHON) bench/peers.py $(BUILD)/peers.png
	PYTHONPATH=$(BUILD)/python $(BENCH_PYTHON) bench/tracks.py
	PYTHONPATH=$(BUILD)/python $(BENCH_PYTHON) bench/found_tracks.py
	PYTHONPATH=$(BUILD)/python $(BENCH_PYTHON) bench/boxes.py
	PYTHONPATH=$(BUILD)/python $(BENCH_PYTHON) bench/fleets.py
	PYTHONPATH=$(BUILD)/python $(BENCH_PYTHON) bench/tables.py
	$(BENCH_PYTHON) bench/weights.py $(BUILD)/bin/fusegrad_bench_weights
	$(BENCH_PYTHON) bench/node.py $(BUILD)/bin/fusegrad_bench_node
	$(BENCH_PYTHON) bench/command_line.py $(BUILD)/bin/fusegrad
	$(BENCH_PYTHON) bench/service.py $(BUILD)/bin

# The bundle runs on another machine, whose CPU may differ. Its Python package is for CPython 3.12, or without
# micromamba for this machine's.
gpu-bundle: override CMAKE_FLAGS += -DFUSEGRAD_ALL_CPUS=ON
gpu-bundle: nvcc configure $(if $(MICROMAMBA),$(BUNDLE_PYTHON))
	cmake --build $(BUILD) -j $(JOBS) --target engine_tests fusegrad_bench_gpu fusegrad_cuda
	$(MAKE) wheel CMAKE_FLAGS="$(CMAKE_FLAGS) -DFUSEGRAD_CUDA=OFF" \
	  $(if $(MICROMAMBA),PYTHON=$(BUNDLE_PYTHON) WHEEL_VENV=build/bundle-venv)
	bench/gpu/pack $(BUILD) build/wheel/*.whl

gpu-report: nvcc configure
	cmake --build $(BUILD) -j $(JOBS) --target fusegrad_bench_gpu fusegrad_cuda fusegrad_cuda_emulated_traced
	$(PYTHON) bench/gpu/report.py $(BUILD)

nvcc:
	@command -v nvcc >/dev/null || { echo "This needs the CUDA toolkit: nvcc is not on the path." >&2; exit 1; }

lint: configure-python
	@scripts/setup lint
	scripts/lint $(BUILD) $(VENV) $(JOBS)

format: $(VENV)/installed
	@scripts/setup lint
	git ls-files -co --exclude-standard '*.hpp' '*.cpp' '*.cuh' '*.cu' | xargs clang-format-19 -i
	$(VENV)/bin/ruff format

# pip and apt each keep one core busy, so they run side by side.
$(VENV)/installed: tests/requirements.txt
	@scripts/setup python
	$(PYTHON) -m venv --clear --system-site-packages $(@D)
	$(PIP) --ignore-installed -r $< & scripts/setup torch && wait $$!
	touch $@

# Only Matplotlib, so that the demo does not wait for what the tests need.
$(DEMO_VENV)/installed:
	@scripts/setup python
	$(PYTHON) -m venv --clear $(@D)
	$(PIP) -c tests/requirements.txt matplotlib
	touch $@

$(BENCH_VENV)/installed: bench/requirements.txt
	@scripts/setup python
	$(PYTHON) -m venv --clear $(@D)
	$(PIP) -r $<
	touch $@

$(WHEEL_VENV)/installed:
	@scripts/setup python
	$(PYTHON) -m venv --clear $(@D)
	$(PIP) 'pip>=23.1' auditwheel patchelf
	touch $@

$(RECENT)/installed: | $(VENV)/installed
	rm -rf $(@D)
	micromamba create -qy -p $(CURDIR)/$(@D) -c conda-forge --override-channels \
	  python=$$($(VENV)/bin/python -c 'import sys; print("%d.%d" % sys.version_info[:2])') \
	  'pytorch-cpu>=2.13' 'numpy>=2' 'mosquitto>=2.0.20' pandas pytest scipy
	touch $@

$(BUNDLE_PYTHON):
	micromamba create -qy -p $(CURDIR)/build/python-3.12 -c conda-forge --override-channels python=3.12

clean:
	rm -rf $(BUILD)
