# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# Formatting and static checks. FILES limits them to some files or directories.

CLANG_FORMAT ?= clang-format

LINT_FILES = $(sort $(shell find $(or $(FILES),$(wildcard cmd bpf include tests .make .ci .debian)) \
	-type f -not -path 'tests/fuzz/seeds/*' -not -path '*/__pycache__/*'))
LINT_C = $(filter %.c %.h %.cc %.cpp,$(LINT_FILES))

.PHONY: format
format:
	$(Q)$(if $(LINT_C),$(CLANG_FORMAT) -i $(LINT_C))
