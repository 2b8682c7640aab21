# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# Sources are found by wildcard, so a new file needs no change here. `make help` lists the targets
# and Documentation/bpfprof-testing.rst describes them.

VERSION := 0.3.0

MAKEFLAGS += --no-builtin-rules --no-print-directory
.DELETE_ON_ERROR:
.DEFAULT_GOAL := all

ifneq ($(filter deps,$(MAKECMDGOALS)),)

# The other goals need a make of their own, which looks for tools and libraries once they are there.
AFTER_DEPS := $(filter-out deps,$(MAKECMDGOALS))

.PHONY: deps $(AFTER_DEPS)
.NOTPARALLEL:
deps:
	@.make/deps.sh $(AFTER_DEPS)

$(AFTER_DEPS): deps
	@$(MAKE) $(if $(filter -j%,$(MAKEFLAGS)),,-j$$(nproc)) $@

else

include .make/config.mk
include skel/rules.mk
include .make/program.mk
include hook/rules.mk
include .make/fixtures.mk
include .make/test.mk
include .make/field.mk
include .make/install.mk
include .make/lint.mk

.PHONY: all clean help
all: $(PROGRAM)

clean:
	rm -rf $(BUILD)

help:
	@cat .make/help.txt

endif
