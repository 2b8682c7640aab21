# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# bpf/*/NAME.bpf.c becomes NAME.skel.h, which declares struct NAME_bpf. The objects depend on the
# architecture (struct pt_regs) and on nothing else of a variant, so variants share them.

SKEL := $(BUILD)/skel/$(ARCH)
BPF_SOURCES := $(wildcard bpf/*/*.bpf.c)
BPF_OBJECTS := $(patsubst %.c,$(SKEL)/%.o,$(notdir $(BPF_SOURCES)))
vpath %.bpf.c $(dir $(BPF_SOURCES))
SKELETONS := $(BPF_OBJECTS:.bpf.o=.skel.h)

# With -target bpf, clang does not know where the architecture's UAPI headers (asm/) are.
UAPI_DIRS := $(if $(SYSROOT),/usr/$(TRIPLET)/include,/usr/include/$(TRIPLET))
BPF_CPPFLAGS := -D__TARGET_ARCH_$(subst x86_64,x86,$(ARCH)) -Ibpf -Iinclude $(SYSROOT_CPPFLAGS) \
	$(LIBBPF_CPPFLAGS) $(addprefix -isystem ,$(UAPI_DIRS))
# A BPF program's entry points have no callers to declare them for, and must take a context.
BPF_CFLAGS := -target bpf -mcpu=v3 -std=gnu11 -O2 -g -fdebug-prefix-map=$(CURDIR)=. \
	$(filter-out -Wmissing-prototypes,$(WARNINGS)) -Wno-unused-parameter

# -MMD does not list libbpf's headers, so this file stands for them.
LIBBPF_STAMP := $(SKEL)/libbpf.flags
LIBBPF_IN_USE := $(LIBBPF_VERSION) $(LIBBPF_CPPFLAGS) $(LIBBPF_LIBS)
$(eval $(call record,$(LIBBPF_STAMP),LIBBPF_IN_USE))

# Stripping drops DWARF and keeps BTF.
$(BPF_OBJECTS): $(SKEL)/%.bpf.o: %.bpf.c skel/rules.mk $(LIBBPF_STAMP) | prerequisites
	$(call say,BPF,$@)
	@mkdir -p $(@D)
	$(Q)$(CLANG) $(BPF_CPPFLAGS) $(BPF_CFLAGS) -MMD -MP -c $< -o $@
	$(Q)$(LLVM_STRIP) -g $@

$(SKELETONS): $(SKEL)/%.skel.h: $(SKEL)/%.bpf.o
	$(call say,SKEL,$@)
	$(Q)$(BPFTOOL) gen skeleton $< name $*_bpf >$@

.PHONY: skeletons
skeletons: $(SKELETONS)

-include $(BPF_OBJECTS:.o=.d)
