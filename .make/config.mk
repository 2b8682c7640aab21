# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# Tools, flags and libraries. One make builds one VARIANT, each in a directory of its own.

BUILD ?= build
CACHE ?= $(or $(BPFPROF_CACHE),$(or $(XDG_CACHE_HOME),$(HOME)/.cache)/bpfprof)
export BPFPROF_CACHE := $(CACHE)
export BPFPROF_BUILD := $(BUILD)

HOST_ARCH := $(subst aarch64,arm64,$(shell uname -m))
ifneq ($(origin ARCH),command line)
ARCH := $(HOST_ARCH)
endif
override ARCH := $(subst amd64,x86_64,$(subst aarch64,arm64,$(ARCH)))
ifeq ($(filter $(ARCH),x86_64 arm64),)
$(error ARCH=$(ARCH) is not supported: use x86_64 or arm64)
endif
TRIPLET := $(subst arm64,aarch64,$(ARCH))-linux-gnu

CLANG ?= clang
PROTOC_C ?= protoc-c
LLVM_STRIP ?= llvm-strip
LLVM_OBJCOPY ?= $(subst llvm-strip,llvm-objcopy,$(LLVM_STRIP))
ifeq ($(origin BPFTOOL),undefined)
BPFTOOL := $(or $(shell .make/bpftool.sh),bpftool)
endif
PKG_CONFIG ?= pkg-config
PYTHON ?= /usr/bin/python3
GUEST := PYTHONPATH=tests $(PYTHON) -m guest
RST2MAN ?= rst2man
CFLAGS ?= -O2 -g

ifeq ($(origin CCACHE),undefined)
CCACHE := $(shell command -v ccache)
endif
# Sources are named by relative paths, so two checkouts can share objects.
export CCACHE_NOHASHDIR := 1

# Recursive makes use every core unless -j was given.
JOBS = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

ifeq ($(V),1)
Q :=
say = @:
else
Q := @
say = @printf '  %-8s %s\n' '$(1)' '$(2)'
endif

O := $(BUILD)$(if $(VARIANT),/$(VARIANT))
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer

ifeq ($(VARIANT),sanitize)
VARIANT_FLAGS := -O1 $(SANITIZERS)
else ifeq ($(VARIANT),fuzz)
override CC := $(CLANG)
VARIANT_FLAGS := -O1 $(SANITIZERS) -fsanitize=fuzzer-no-link
else ifeq ($(VARIANT),static-$(ARCH))
STATIC := 1
endif

ifneq ($(ARCH),$(HOST_ARCH))
CROSS_COMPILE ?= $(TRIPLET)-
override CC := $(CROSS_COMPILE)gcc
override CXX := $(CROSS_COMPILE)g++
override AR := $(CROSS_COMPILE)ar
SYSROOT := $(CACHE)/libs-$(ARCH)
SYSROOT_LIBS := $(SYSROOT)/usr/lib/$(TRIPLET) $(SYSROOT)/lib/$(TRIPLET)
SYSROOT_CPPFLAGS := -isystem $(SYSROOT)/usr/include -isystem $(SYSROOT)/usr/include/$(TRIPLET)
SYSROOT_LDFLAGS := $(foreach dir,$(SYSROOT_LIBS),-L$(dir) -Wl,-rpath-link,$(dir))
PKG_CONFIG := PKG_CONFIG_SYSROOT_DIR=$(SYSROOT) PKG_CONFIG_PATH= \
	PKG_CONFIG_LIBDIR=$(SYSROOT)/usr/lib/$(TRIPLET)/pkgconfig $(PKG_CONFIG)
endif

have = $(shell $(PKG_CONFIG) --exists $(1) 2>/dev/null && echo 1 || echo 0)

# NCURSES=0, LIBEVENT=0 and LIBPCAP=0 leave a library out although it is installed.
NCURSES ?= $(call have,ncursesw)
LIBEVENT ?= $(call have,libevent)
LIBPCAP ?= $(if $(STATIC),$(if $(wildcard $(SYSROOT)/usr/lib/$(TRIPLET)/libpcap.a),1,0),$(call have,libpcap))

PACKAGES := libbpf libcap json-c libdw libelf libprotobuf-c capstone
FEATURES :=
LEFT_OUT :=

# $(call optional,SWITCH,PACKAGE,SOURCES)
define optional
ifeq ($$($(1)),1)
PACKAGES += $(2)
FEATURES += -DHAVE_$(1)
else
LEFT_OUT += $$(wildcard $(3))
endif
endef
$(eval $(call optional,NCURSES,ncursesw,cmd/top/screen*.c))
$(eval $(call optional,LIBEVENT,libevent,cmd/serve.c cmd/serve/*.c))
$(eval $(call optional,LIBPCAP,libpcap,cmd/bench/input/capture_pcap.c))

# Debian's libpcap.a can capture from D-Bus, which needs a libsystemd.a that does not exist. bpfprof
# only reads files, so the two entry points of that code are defined, and it stays out.
ifeq ($(STATIC)$(LIBPCAP),11)
PACKAGES := $(filter-out libpcap,$(PACKAGES))
STATIC_LIBPCAP := -Wl,--defsym=dbus_create=abort,--defsym=dbus_findalldevs=abort -lpcap
endif

includes = $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags-only-I $(1) 2>/dev/null))
LIB_CPPFLAGS := $(call includes,$(PACKAGES))
LIBS := $(shell $(PKG_CONFIG) $(if $(STATIC),--static) --libs $(PACKAGES) 2>/dev/null)

# The BPF objects and the fixtures use libbpf alone, and it must be the one that the program uses.
LIBBPF_OLDEST := 1.1
LIBBPF_VERSION := $(shell $(PKG_CONFIG) --modversion libbpf 2>/dev/null)
LIBBPF_CPPFLAGS := $(call includes,libbpf)
LIBBPF_LIBS := $(shell $(PKG_CONFIG) --libs libbpf 2>/dev/null)

WARNINGS := -Wall -Wextra -Wmissing-prototypes -Wstrict-prototypes $(if $(filter 1,$(WERROR)),-Werror)
ALL_CPPFLAGS := -D_GNU_SOURCE -DBPFPROF_VERSION='"$(VERSION)"' $(FEATURES) -Icmd -Iinclude \
	$(SYSROOT_CPPFLAGS) $(LIB_CPPFLAGS) $(CPPFLAGS)
ALL_CFLAGS := -std=gnu11 $(WARNINGS) $(CFLAGS) $(VARIANT_FLAGS)
ALL_LDFLAGS := $(if $(STATIC),-static) $(SYSROOT_LDFLAGS) $(LDFLAGS)
ALL_LIBS := $(LIBS) $(STATIC_LIBPCAP) -liberty -lpfm -lm -lz $(if $(STATIC),-llzma -lbz2) $(LDLIBS)

# $(call record,FILE,VARIABLE) is a rule for a file that changes only when the variable does, so that
# what depends on the file is rebuilt for other flags or another list of sources.
define record
ifneq ($$(strip $$(file <$(1))),$$(strip $$($(2))))
$(1): FORCE
endif
$(1):
	@mkdir -p $$(@D)
	@printf '%s\n' '$$(subst ','\'',$$(strip $$($(2))))' >$$@
endef

# Of what the probes need from clang, compare-and-swap came last.
BPF_TRIAL := long trial(long *p) { return __sync_val_compare_and_swap(p, 0, 1); }
refuse = { echo "$(strip $(1))" >&2; exit 1; }

.PHONY: FORCE prerequisites
prerequisites:
	@for tool in $(firstword $(CC)) $(CLANG) $(LLVM_STRIP) $(LLVM_OBJCOPY) $(BPFTOOL) $(PROTOC_C); do \
		command -v $$tool >/dev/null || $(call refuse,$$tool is missing: run 'make deps'); \
	done
	@$(BPFTOOL) gen help >/dev/null 2>&1 || $(call refuse,$(BPFTOOL) cannot write skeletons: \
		run 'make deps' or set BPFTOOL to a bpftool that has 'gen')
	@echo '$(BPF_TRIAL)' | $(CLANG) -target bpf -mcpu=v3 -O2 -x c -c - -o /dev/null 2>/dev/null || \
		$(call refuse,$(CLANG) cannot compile the BPF programs: set CLANG to clang 14 or later)
	@$(if $(LIBBPF_VERSION),$(PKG_CONFIG) --atleast-version=$(LIBBPF_OLDEST) libbpf || \
		$(call refuse,libbpf $(LIBBPF_VERSION) is too old: install $(LIBBPF_OLDEST) or later \
			and put the directory of its libbpf.pc in PKG_CONFIG_PATH),:)
	@$(if $(LIBS),:,$(PKG_CONFIG) --print-errors --short-errors --exists $(PACKAGES); \
		echo "a library is missing: run 'make deps'" >&2; exit 1)
