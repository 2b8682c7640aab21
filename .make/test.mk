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

.PHONY: unit
unit:
	@$(MAKE) $(JOBS) VARIANT=sanitize $(UNIT_WANTED:%=$(BUILD)/sanitize/test_%)
	@status=0; for name in $(UNIT_WANTED); do $(BUILD)/sanitize/test_$$name || status=1; done; exit $$status

FUZZ_NAMES := $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ ?= $(FUZZ_NAMES)
FUZZ_SECONDS ?= 30

$(FUZZ_NAMES:%=$(O)/fuzz_%): $(O)/%: $(O)/obj/tests/fuzz/%.o $(ARCHIVE)
	$(call say,LINK,$@)
	$(Q)$(LINK) -fsanitize=fuzzer $^ $(ALL_LIBS) -o $@

# libFuzzer writes new inputs to the first directory, so the seeds stay as they are.
.PHONY: fuzz
fuzz:
	@$(MAKE) $(JOBS) VARIANT=fuzz $(FUZZ:%=$(BUILD)/fuzz/fuzz_%)
	$(Q)set -e; for name in $(FUZZ); do \
		corpus=$(BUILD)/fuzz/corpus/$$name; seeds=tests/fuzz/seeds/$$name; \
		mkdir -p $$corpus; [ -d $$seeds ] || seeds=; \
		$(BUILD)/fuzz/fuzz_$$name -max_total_time=$(FUZZ_SECONDS) -timeout=10 \
			-artifact_prefix=$(BUILD)/fuzz/$$name- $(FUZZ_FLAGS) $$corpus $$seeds; \
	done

-include $(wildcard $(O)/obj/tests/*/*.d)
