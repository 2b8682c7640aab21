# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# Man pages, shell completion, installation and the Debian package.

MAN_SOURCES := $(wildcard Documentation/bpfprof*.rst)
MAN_PAGES := $(MAN_SOURCES:Documentation/%.rst=$(BUILD)/man/%.8)

$(MAN_PAGES): $(BUILD)/man/%.8: Documentation/%.rst $(filter-out $(MAN_SOURCES),$(wildcard Documentation/*.rst))
	$(call say,MAN,$@)
	@mkdir -p $(@D)
	$(Q)$(RST2MAN) --halt=warning $< $@

.PHONY: man
man: $(MAN_PAGES)
