# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# The program, and the archive of everything but main() that unit tests and fuzzers link.

PROGRAM := $(O)/bpfprof
ARCHIVE := $(O)/libbpfprof.a
SOURCES := $(filter-out $(LEFT_OUT),$(sort $(shell find cmd -name '*.c' 2>/dev/null)))
PPROF := $(O)/proto/pprof.pb-c
OBJECTS := $(patsubst %.c,$(O)/obj/%.o,$(SOURCES) $(PPROF).c)
ARCHIVE_OBJECTS := $(filter-out $(O)/obj/cmd/main.o,$(OBJECTS))
LOADER_OBJECTS := $(filter $(O)/obj/cmd/method/% $(O)/obj/cmd/selftest/% $(O)/obj/cmd/observer/inside/%,$(OBJECTS))

COMPILE := $(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS)
LINK := $(CC) $(ALL_CFLAGS) $(ALL_LDFLAGS)
LINK_INPUTS := $(LINK) $(ARCHIVE_OBJECTS) $(ALL_LIBS)
$(eval $(call record,$(O)/obj/compile.flags,COMPILE))
$(eval $(call record,$(O)/obj/link.flags,LINK_INPUTS))

# Only those folders see the skeletons, as system headers, which -MMD would not list.
OBJECT_FLAGS := -MMD
$(LOADER_OBJECTS): private OBJECT_FLAGS := -MD -isystem $(SKEL)
$(LOADER_OBJECTS): | $(SKELETONS)

$(PPROF).c $(PPROF).h &: cmd/format/pprof.proto | prerequisites
	$(call say,PROTO,$@)
	@mkdir -p $(@D)
	$(Q)$(PROTOC_C) --proto_path=$(<D) --c_out=$(@D) $<

$(O)/obj/cmd/format/pprof.o: private OBJECT_FLAGS := -MMD -isystem $(O)/proto
$(O)/obj/cmd/format/pprof.o: $(PPROF).h
$(O)/obj/cmd/format/html/page.o: cmd/format/html/page.css cmd/format/html/page.js

$(O)/obj/%.o: %.c $(O)/obj/compile.flags $(LIBBPF_STAMP) | prerequisites
	$(call say,CC,$@)
	@mkdir -p $(@D)
	$(Q)$(CCACHE) $(COMPILE) $(OBJECT_FLAGS) -MP -c $< -o $@

$(ARCHIVE): $(ARCHIVE_OBJECTS) $(O)/obj/link.flags
	$(call say,AR,$@)
	$(Q)rm -f $@ && $(AR) qcs $@ $(ARCHIVE_OBJECTS)

# Not from the archive: weak references do not pull its members in.
$(PROGRAM): $(O)/obj/cmd/main.o $(ARCHIVE_OBJECTS) $(O)/obj/link.flags
	$(call say,LINK,$@)
	$(Q)$(LINK) $(filter %.o,$^) $(ALL_LIBS) -o $@

.PHONY: static sysroot
static: sysroot
	@$(MAKE) $(JOBS) VARIANT=static-$(ARCH) all

sysroot:
	$(if $(SYSROOT),$(Q)$(GUEST) sysroot $(ARCH),@:)

-include $(OBJECTS:.o=.d)
