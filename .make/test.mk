# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# Unit tests, fuzzers, end-to-end tests and benchmarks.

UNIT_NAMES := $(patsubst tests/unit/test_%.c,%,$(wildcard tests/unit/test_*.c))
UNIT_WANTED := $(or $(patsubst test_%,%,$(basename $(notdir $(T)))),$(UNIT_NAMES))
UNIT_PROGRAMS := $(UNIT_NAMES:%=$(O)/test_%)
# Any other source in tests/unit is shared by the tests.
UNIT_SHARED := $(patsubst %.c,$(O)/obj/%.o,$(filter-out tests/unit/test_%,$(wildcard tests/unit/*.c)))

$(UNIT_PROGRAMS): $(O)/%: $(O)/obj/tests/unit/%.o $(UNIT_SHARED) $(ARCHIVE)
	$(call say,LINK,$@)
	$(Q)$(LINK) $^ $(ALL_LIBS) -lcmocka -o $@

.PHONY: unit ready-unit
ready-unit:
	@$(MAKE) $(JOBS) VARIANT=sanitize $(UNIT_WANTED:%=$(BUILD)/sanitize/test_%)

unit: ready-unit
	@status=0; for name in $(UNIT_WANTED); do $(BUILD)/sanitize/test_$$name || status=1; done; exit $$status

FUZZ_NAMES := $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ ?= $(FUZZ_NAMES)
FUZZ_SECONDS ?= 30
FUZZ_CORPUS ?= corpus

$(FUZZ_NAMES:%=$(O)/fuzz_%): $(O)/%: $(O)/obj/tests/fuzz/%.o $(ARCHIVE)
	$(call say,LINK,$@)
	$(Q)$(LINK) -fsanitize=fuzzer $^ $(ALL_LIBS) -o $@

# libFuzzer writes new inputs to the first directory, so the seeds stay as they are.
.PHONY: fuzz fuzz-seeds
fuzz:
	@$(MAKE) $(JOBS) VARIANT=fuzz $(FUZZ:%=$(BUILD)/fuzz/fuzz_%)
	$(Q)set -e; for name in $(FUZZ); do \
		corpus=$(BUILD)/fuzz/$(FUZZ_CORPUS)/$$name; seeds=tests/fuzz/seeds/$$name; \
		mkdir -p $$corpus; [ -d $$seeds ] || seeds=; \
		$(BUILD)/fuzz/fuzz_$$name -max_total_time=$(FUZZ_SECONDS) -timeout=10 \
			-artifact_prefix=$(BUILD)/fuzz/$$name- $(FUZZ_FLAGS) $$corpus $$seeds; \
	done

# The same inputs every time, so that chance does not decide whether a change passes.
fuzz-seeds:
	$(Q)rm -rf $(BUILD)/fuzz/corpus-seeds
	@$(MAKE) fuzz FUZZ_CORPUS=corpus-seeds FUZZ_FLAGS='-seed=1 -runs=2000 -reload=0 -timeout=120'

GUEST_ARCHES := x86_64 arm64
GUESTS := $(foreach arch,$(GUEST_ARCHES),$(addprefix $(arch)-,5.10 6.1 6.12 newest))
# The longest suites go first, so that no core idles at the end.
FIRST_MACHINES := host arm64-6.1 x86_64-6.12
SLOW_GUESTS := arm64-6.12 arm64-newest x86_64-newest
OTHER_MACHINES := $(SLOW_GUESTS) $(filter-out $(FIRST_MACHINES) $(SLOW_GUESTS),$(GUESTS))
MACHINES ?= $(FIRST_MACHINES)
MACHINE ?= host
TEST_JOBS ?= 2
SANITIZED_HOST := $(if $(filter 0,$(SANITIZE)),,--sanitized-host)
SANITIZED := $(if $(filter 1,$(SANITIZE)),--sanitized)

ifneq ($(filter-out host $(GUESTS),$(MACHINE) $(MACHINES)),)
$(error no machine is called $(filter-out host $(GUESTS),$(MACHINE) $(MACHINES)): use host $(GUESTS))
endif

AGENT := $(BUILD)/agent-$(ARCH)
$(AGENT): $(wildcard tests/guest/*.[ch]) | $(FIX)
	$(call say,CC,$@)
	$(Q)$(CC) $(FIX_CFLAGS) $(filter %.c,$^) -o $@

.PHONY: machine-files
machine-files: $(PROGRAM) $(AGENT) fixtures
	@:

# $(call prepare,MACHINES) builds and fetches what they run. The builds share skeletons and
# fixtures, so one follows the other.
guest_arches = $(sort $(foreach name,$(filter-out host,$(1)),$(firstword $(subst -, ,$(name)))))
define prepare
	+@$(if $(filter host,$(1)),$(MAKE) $(JOBS) $(if $(SANITIZED),VARIANT=sanitize) machine-files)
	+@for arch in $(call guest_arches,$(1)); do \
		$(MAKE) ARCH=$$arch sysroot && \
		$(MAKE) $(JOBS) ARCH=$$arch VARIANT=static-$$arch machine-files || exit; \
	done
	$(Q)$(GUEST) fetch $(1)
endef

# T is a file in a folder of tests/e2e, with or without its directory and ::TEST, or else an
# expression for -k. A name that no folder has is passed on, for pytest to refuse.
e2e_folder = $(dir $(wildcard tests/e2e/*/$(firstword $(subst ::, ,$(1)))))
E2E_FILES := $(foreach name,$(notdir $(T)),$(call e2e_folder,$(name))$(name))
E2E_WANTED := $(if $(findstring .py,$(T)),$(foreach file,$(E2E_FILES),'$(file)'), \
	tests/e2e $(if $(T),-k '$(T)'))

.PHONY: e2e shell test test-rest test-all test-package ci bench
e2e:
	$(call prepare,$(MACHINE))
	$(Q)$(PYTHON) -m pytest --machine=$(MACHINE) $(SANITIZED) $(PYTEST_FLAGS) $(E2E_WANTED)

# The script reaches the shell as it was typed: make does not expand its dollar signs.
unexport RUN
shell: export SCRIPT := $(value RUN)
shell:
	$(call prepare,$(MACHINE))
	$(Q)$(GUEST) shell $(MACHINE) $(SANITIZED) --script="$$SCRIPT"

# run.py makes ready-SUITE for one suite while the earlier ones run.
READY_MACHINES := $(addprefix ready-,host $(GUESTS))
.PHONY: $(READY_MACHINES) ready-package ready-sanitized
$(READY_MACHINES): ready-%:
	$(call prepare,$*)

ready-sanitized:
	@$(MAKE) SANITIZE=1 ready-host

ready-package: ready-host
	@$(MAKE) image

RUN_SUITES := $(PYTHON) tests/run.py --jobs $(TEST_JOBS) --make $(MAKE) $(SANITIZED)
UNIT_SUITES := --unit $(UNIT_WANTED:%=$(BUILD)/sanitize/test_%)

test:
	$(Q)$(RUN_SUITES) --machines $(MACHINES) $(UNIT_SUITES)

test-rest:
	$(Q)$(RUN_SUITES) --machines $(OTHER_MACHINES) $(SANITIZED_HOST) --package

ALL_SUITES := $(UNIT_SUITES) --machines host $(SLOW_GUESTS) \
	$(filter-out host,$(FIRST_MACHINES)) $(filter-out $(SLOW_GUESTS),$(OTHER_MACHINES))

test-all:
	$(Q)$(RUN_SUITES) $(ALL_SUITES) $(SANITIZED_HOST) --package

ci:
	$(Q)$(RUN_SUITES) $(ALL_SUITES) --sanitized-host --package --field $(FIELD_MACHINES) \
		--goals fuzz-seeds lint

test-package:
	$(Q)$(RUN_SUITES) --package

BENCH_NAMES := $(patsubst tests/bench/bench_%.py,%,$(sort $(wildcard tests/bench/bench_*.py)))
BENCH_WANTED := $(or $(patsubst bench_%,%,$(basename $(notdir $(T)))),$(BENCH_NAMES))

bench:
	$(call prepare,$(if $(filter file,$(origin MACHINES)),host $(GUESTS),$(MACHINES)))
	@$(MAKE) $(JOBS) field-files
	$(Q)status=0; for name in $(BENCH_WANTED); do \
		PYTHONPATH=tests:tests/e2e/lib:tests/field $(PYTHON) tests/bench/bench_$$name.py $(BENCH_FLAGS) || status=1; \
	done; exit $$status

-include $(wildcard $(O)/obj/tests/*/*.d)
