# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# Man pages, shell completion, installation, the Debian package and the container image.

PREFIX ?= /usr/local
SBINDIR ?= $(PREFIX)/sbin
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man
DOCDIR ?= $(DATADIR)/doc/bpfprof
BASHDIR ?= $(DATADIR)/bash-completion/completions
ZSHDIR ?= $(DATADIR)/zsh/site-functions
FISHDIR ?= $(DATADIR)/fish/vendor_completions.d

# A page's section is in its ":Manual section:" field. Other RST files are parts that pages include.
MAN_SOURCES := $(wildcard Documentation/bpfprof*.rst)
MAN_PARTS := $(filter-out $(MAN_SOURCES),$(wildcard Documentation/*.rst))
MAN_NAMES := $(shell awk 'sub(/^:Manual section: */, "") { page = FILENAME; \
	gsub(/^.*\/|rst$$/, "", page); print page $$1 }' $(MAN_SOURCES) /dev/null)
MAN_PAGES := $(addprefix $(BUILD)/man/,$(MAN_NAMES))

define man_rule
$$(BUILD)/man/%$(1): Documentation/%.rst $$(MAN_PARTS) .make/man.sed
	$$(call say,MAN,$$@)
	@mkdir -p $$(@D)
	$$(Q)$$(RST2MAN) --halt=warning $$< $$@
	$$(Q)sed -i -f .make/man.sed $$@
endef
$(foreach section,$(sort $(suffix $(MAN_NAMES))),$(eval $(call man_rule,$(section))))

$(BUILD)/completion/%: $(PROGRAM)
	$(call say,GEN,$@)
	@mkdir -p $(@D)
	$(Q)$(PROGRAM) completion $* >$@

EXAMPLES := $(sort $(shell find Documentation/examples -type f 2>/dev/null))

# SOURCE:DESTINATION. A file is installed executable if its source is.
INSTALLED := \
	$(PROGRAM):$(SBINDIR)/bpfprof \
	$(foreach page,$(MAN_NAMES),$(BUILD)/man/$(page):$(MANDIR)/man$(subst .,,$(suffix $(page)))/$(page)) \
	Documentation/bpfprof.schema.json:$(DATADIR)/bpfprof/bpfprof.schema.json \
	README.rst:$(DOCDIR)/README.rst \
	$(foreach file,$(EXAMPLES),$(file):$(file:Documentation/%=$(DOCDIR)/%)) \
	$(BUILD)/completion/bash:$(BASHDIR)/bpfprof \
	$(BUILD)/completion/zsh:$(ZSHDIR)/_bpfprof \
	$(BUILD)/completion/fish:$(FISHDIR)/bpfprof.fish

.PHONY: man install uninstall deb image
man: $(MAN_PAGES)

install: $(foreach pair,$(INSTALLED),$(firstword $(subst :, ,$(pair))))
	$(call say,INSTALL,$(DESTDIR)$(PREFIX))
	$(Q)set -e; for pair in $(INSTALLED); do \
		mode=644; [ ! -x $${pair%%:*} ] || mode=755; \
		install -D -m $$mode $${pair%%:*} "$(DESTDIR)$${pair#*:}"; \
	done

uninstall:
	$(Q)for pair in $(INSTALLED); do rm -f "$(DESTDIR)$${pair#*:}"; done
	$(Q)for dir in "$(DESTDIR)$(DOCDIR)" "$(DESTDIR)$(DATADIR)/bpfprof"; do \
		[ ! -d "$$dir" ] || find "$$dir" -type d -empty -delete; \
	done

# dpkg wants debian/ at the top of a tree, so it gets a copy of one. It chooses its own flags.
DEB_TREE := $(BUILD)/deb/bpfprof-$(VERSION)
deb:
	$(Q)rm -rf $(BUILD)/deb && mkdir -p $(DEB_TREE)
	$(Q)cp -R Makefile README.rst LICENSE Documentation bpf cmd hook include skel .make $(DEB_TREE)
	$(Q)cp -R .debian $(DEB_TREE)/debian
	$(Q)test "$$(dpkg-parsechangelog -l .debian/changelog -S Version)" = $(VERSION) || \
		{ echo ".debian/changelog has no entry for $(VERSION)" >&2; exit 1; }
	$(Q)cd $(DEB_TREE) && env -u MAKEFLAGS -u BUILD dpkg-buildpackage --build=binary --no-sign
	$(Q)lintian --fail-on error,warning $(BUILD)/deb/*.changes
	@ls $(BUILD)/deb/bpfprof_*.deb

image:
	@$(MAKE) ARCH=x86_64 static
	@$(MAKE) ARCH=arm64 static
	$(call say,IMAGE,oci:$(BUILD)/image:$(VERSION))
	$(Q).make/image.sh $(BUILD)/image $(VERSION) amd64=$(BUILD)/static-x86_64/bpfprof \
		arm64=$(BUILD)/static-arm64/bpfprof
