# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# Formatting and static checks. FILES limits them to some files or directories.

CLANG_FORMAT ?= clang-format
CLANG_TIDY ?= clang-tidy
# The analyzer's budget for one function. Its own, 225000, takes ten times as long.
TIDY_NODES ?= 15000

LINT_ROOTS := Makefile README.rst Documentation cmd bpf hook include skel tests .make .ci .debian
ifneq ($(filter format lint%,$(MAKECMDGOALS)),)
LINT_FILES := $(sort $(shell find $(or $(FILES),$(wildcard $(LINT_ROOTS))) -type f \
	-not -path 'tests/fuzz/seeds/*' -not -path '*/__pycache__/*'))
endif
LINT_C := $(filter %.c %.h %.cc %.cpp,$(LINT_FILES))
LINT_SHELL := $(filter %.sh %.bash .ci/run,$(LINT_FILES))
LINT_PYTHON := $(filter %.py,$(LINT_FILES))
LINT_TYPED := $(foreach file,$(LINT_PYTHON),$(if $(filter test_%,$(notdir $(file))),,$(file)))
LINT_JS := $(filter %.js,$(LINT_FILES))
LINT_RST := $(filter README.rst $(MAN_SOURCES),$(LINT_FILES))
LINT_CODE := $(LINT_C) $(LINT_SHELL) $(LINT_PYTHON) $(filter %.js %.css %.proto %.mk %.rs %.go %.lua %.S Makefile,$(LINT_FILES))

# A stamp for each source, so that only what changed is checked again. Fixtures with rules of their
# own may not compile with the usual flags.
TIDY_SOURCES := $(filter-out $(LEFT_OUT) $(FIX_SKIP),$(filter %.c,$(LINT_FILES)))
TIDY_STAMPS := $(TIDY_SOURCES:%.c=$(BUILD)/lint/%.ok)
TIDY_CONFIGS := $(wildcard .clang-tidy tests/.clang-tidy tests/*/.clang-tidy bpf/.clang-tidy)

$(BUILD)/lint/%.ok: LINT_CC = gcc
$(BUILD)/lint/%.ok: LINT_FLAGS = $(ALL_CPPFLAGS) $(ALL_CFLAGS) -isystem $(SKEL) -isystem $(O)/proto
$(BUILD)/lint/tests/fixtures/%.ok: LINT_FLAGS = $(FIX_CFLAGS)
$(BUILD)/lint/hook/%.ok: LINT_CC = $(CLANG)
$(BUILD)/lint/hook/%.ok: LINT_FLAGS = $(HOOK_FLAGS)
$(filter %.bpf.ok,$(TIDY_STAMPS)): LINT_CC = $(CLANG)
$(filter %.bpf.ok,$(TIDY_STAMPS)): LINT_FLAGS = $(BPF_CPPFLAGS) -Itests/fixtures $(BPF_CFLAGS)

# clang-tidy reports clang's own warnings as well, so each source meets both compilers.
$(TIDY_STAMPS): $(BUILD)/lint/%.ok: %.c $(TIDY_CONFIGS) | $(SKELETONS) $(PPROF).h
	$(call say,TIDY,$<)
	@mkdir -p $(@D)
	$(Q)$(LINT_CC) $(LINT_FLAGS) -Werror -MD -MP -MT $@ -MF $(@:.ok=.d) -fsyntax-only $<
	$(Q)$(CLANG_TIDY) --quiet $< -- $(LINT_FLAGS) -fno-caret-diagnostics \
		-Xclang -analyzer-config -Xclang max-nodes=$(TIDY_NODES)
	@touch $@

LINT_CHECKS := $(addprefix lint-,format conventions shell python js rst tidy $(if $(FILES),,minimal cycles))

.PHONY: format lint $(LINT_CHECKS)
format:
	$(Q)$(if $(LINT_C),$(CLANG_FORMAT) -i $(LINT_C))

lint:
	@$(MAKE) $(JOBS) --keep-going --output-sync=target $(LINT_CHECKS)

lint-format:
	$(Q)$(if $(LINT_C),$(CLANG_FORMAT) --dry-run -Werror $(LINT_C))

lint-conventions:
	$(Q)$(if $(strip $(LINT_CODE) $(LINT_RST)),.make/conventions.sh $(LINT_CODE) $(LINT_RST))

lint-shell:
	$(Q)$(if $(LINT_SHELL),shellcheck $(LINT_SHELL))

lint-python:
	$(Q)$(if $(LINT_PYTHON),$(PYTHON) -m flake8 $(LINT_PYTHON))
	$(Q)$(if $(strip $(LINT_TYPED)),$(PYTHON) -m mypy --cache-dir=$(BUILD)/lint/mypy $(LINT_TYPED))

# A Node.js that is not Debian's own does not look for modules where Debian puts them.
lint-js:
	$(Q)$(if $(LINT_JS),NODE_PATH=/usr/share/nodejs eslint -f unix --no-eslintrc -c .make/eslint.json $(LINT_JS))

# The README has a picture, which rst2man would warn of.
lint-rst:
	$(Q)for page in $(LINT_RST); do sed 's/^\.\. image::/../' $$page | \
		$(RST2MAN) --halt=warning - /dev/null || { echo "in $$page" >&2; exit 1; }; done

lint-cycles: $(OBJECTS)
	$(Q)$(PYTHON) .make/cycles.py $^

lint-tidy: $(TIDY_STAMPS)
	@:

# The build that nothing else makes: by clang, and without any optional library.
lint-minimal: | $(SKELETONS)
	@$(MAKE) VARIANT=minimal CC=$(CLANG) CFLAGS=-O0 WERROR=1 NCURSES=0 LIBEVENT=0 LIBPCAP=0 all

-include $(TIDY_STAMPS:.ok=.d)
