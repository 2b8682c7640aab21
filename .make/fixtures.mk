# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# Everything in tests/fixtures/AREA/ is built into one flat directory for each architecture:
#
#   NAME.bpf.c -> NAME.bpf.o     NAME.c -> the program NAME (may use libbpf)     NAME.sh -> a copy
#
# An optional tests/fixtures/AREA/rules.mk adds other builds. It can use:
#
#   $(FIX)                    the output directory; name it as an order-only prerequisite
#   $(ARCH)                   x86_64 or arm64, what to build for; $(HOST_ARCH) is this machine's
#   $(CC) $(CXX)              compilers for $(ARCH); $(CROSS_COMPILE)strip and so on for binutils
#   $(FIX_CFLAGS)             flags for C; $(FIX_CXXFLAGS) for C++; $(FIX_LIBS) ends a link
#   $(FIX_BPF)                the command that compiles BPF, less its input and output
#   $(GOARCH)                 $(ARCH) as Go spells it
#   $(Q) $(call say,CC,$@)    quiet output
#
# and can set:
#
#   FIXTURES += $(FIX)/NAME              one more file to build
#   FIX_SKIP += tests/fixtures/AREA/X.c  a source that gets no default rule
#   $(FIX)/NAME: FIX_EXTRA = -O0         more flags for one default rule

FIX := $(BUILD)/fixtures/$(ARCH)
FIX_DEPS := $(BUILD)/fixtures/deps-$(ARCH)
GOARCH := $(subst x86_64,amd64,$(ARCH))

FIX_CPPFLAGS := -D_GNU_SOURCE -Itests/fixtures $(SYSROOT_CPPFLAGS) $(LIBBPF_CPPFLAGS)
FIX_CFLAGS := $(FIX_CPPFLAGS) -std=gnu11 -O2 -g -pthread $(WARNINGS)
FIX_CXXFLAGS := $(FIX_CPPFLAGS) -std=gnu++17 -O2 -g -pthread $(filter-out %-prototypes,$(WARNINGS))
FIX_LIBS := $(SYSROOT_LDFLAGS) -Wl,--as-needed $(LIBBPF_LIBS) -lm
FIX_BPF := $(CLANG) $(BPF_CPPFLAGS) -Itests/fixtures $(filter-out -fdebug-prefix-map=%,$(BPF_CFLAGS))

FIXTURES :=
FIX_SKIP :=
include $(wildcard tests/fixtures/*/rules.mk)

FIX_SOURCES := $(filter-out $(FIX_SKIP),$(wildcard tests/fixtures/*/*.c tests/fixtures/*/*.sh))
fixture_of = $(addprefix $(FIX)/,$(patsubst %.c,%,$(patsubst %.bpf.c,%.bpf.o,$(notdir $(1)))))
FIXTURES += $(call fixture_of,$(FIX_SOURCES))

FIX_TWICE := $(foreach name,$(sort $(notdir $(FIX_SOURCES))), \
	$(if $(word 2,$(filter %/$(name),$(FIX_SOURCES))),$(filter %/$(name),$(FIX_SOURCES))))
ifneq ($(strip $(FIX_TWICE)),)
$(error fixtures share one directory, so these need different names: $(strip $(FIX_TWICE)))
endif

define area_rules
$$(FIX)/%.bpf.o: $(1)%.bpf.c $$(LIBBPF_STAMP) | $$(FIX)
	$$(call say,BPF,$$@)
	$$(Q)$$(FIX_BPF) $$(FIX_EXTRA) -MMD -MP -MF $$(FIX_DEPS)/$$(@F).d -c $$< -o $$@

$$(FIX)/%.sh: $(1)%.sh | $$(FIX)
	$$(Q)install -m 755 $$< $$@

$$(FIX)/%: $(1)%.c $$(LIBBPF_STAMP) | $$(FIX)
	$$(call say,CC,$$@)
	$$(Q)$$(CC) $$(FIX_CFLAGS) $$(FIX_EXTRA) -MMD -MP -MF $$(FIX_DEPS)/$$(@F).d $$< $$(FIX_LIBS) -o $$@
endef
$(foreach area,$(wildcard tests/fixtures/*/),$(eval $(call area_rules,$(area))))

$(FIX): | prerequisites
	@mkdir -p $@ $(FIX_DEPS)

.PHONY: fixtures demo demo-guest demo-files
fixtures: $(FIXTURES) | $(FIX)
	@:

demo-files: $(PROGRAM) $(call fixture_of,$(filter tests/fixtures/demo/%,$(FIX_SOURCES)))
	@:

demo:
	@$(MAKE) $(JOBS) demo-files
	@PATH="$(abspath $(O)):$(abspath $(FIX)):$$PATH:/usr/sbin:/sbin" FIXTURES="$(abspath $(FIX))" \
		sh tests/fixtures/demo/demo.sh

DEMO_GUEST := arm64-6.1
demo-guest:
	@$(MAKE) ARCH=arm64 sysroot
	@$(MAKE) $(JOBS) ARCH=arm64 VARIANT=static-arm64 demo-files $(BUILD)/agent-arm64
	$(Q)$(GUEST) shell $(DEMO_GUEST) --script=demo_guest.sh

-include $(wildcard $(FIX_DEPS)/*.d)
