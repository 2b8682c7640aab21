# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# The hook of `method patch` becomes hook.bin, which the program embeds. Its C and its stubs are
# assembled as one section, so that no linker is needed and no relocation may remain.

HOOK := $(SKEL)/hook.bin
HOOK_MACHINE_FLAGS_x86_64 := -mfsgsbase -mno-red-zone -fcf-protection=none
HOOK_MACHINE_FLAGS_arm64 := -ffixed-x18 -mno-outline-atomics -mbranch-protection=none
HOOK_FLAGS := -target $(TRIPLET) -Iinclude $(addprefix -isystem ,$(UAPI_DIRS)) -std=gnu11 -O2 \
	$(WARNINGS) -ffreestanding -fpie -mgeneral-regs-only -fno-stack-protector -fno-jump-tables \
	-fomit-frame-pointer -fno-asynchronous-unwind-tables -fno-unwind-tables -fno-strict-aliasing \
	$(HOOK_MACHINE_FLAGS_$(ARCH))

$(HOOK): $(wildcard hook/*.[chS] include/*.h) hook/rules.mk | prerequisites
	$(call say,HOOK,$@)
	@mkdir -p $(@D)
	$(Q)$(CLANG) $(HOOK_FLAGS) -S hook/hook.c -o $(@D)/hook.s
	$(Q)grep '^[[:space:]]*\.set' $(@D)/hook.s >$(@D)/hook_offsets.s
	$(Q)$(CLANG) -target $(TRIPLET) -I$(@D) -c hook/$(ARCH).S -o $(@D)/hook.o
	$(Q)! readelf -rW $(@D)/hook.o | grep ' R_'
	$(Q)$(LLVM_OBJCOPY) -O binary -j .text $(@D)/hook.o $@

# ccache does not see what the assembler includes.
HOOK_OBJECT := $(O)/obj/cmd/method/patch/hook_code.o
$(HOOK_OBJECT): $(HOOK)
$(HOOK_OBJECT): private CCACHE :=
$(HOOK_OBJECT): private COMPILE += -Wa,-I$(SKEL)
