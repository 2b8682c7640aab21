// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/attachment/names.h"

#include <bpf/bpf.h>

#include "target/elf/names.h"
#include "target/prog/describe.h"

#define LSM_PREFIX "bpf_lsm_"

static void close_file(struct function_names *names)
{
	symbols_clear(&names->symbols);
	image_freep(&names->image);
	binary_release(take_ptr(names->binary));
	names->image = NULL;
}

static void open_file(struct function_names *names, const struct attachment *probe)
{
	enum log_level level;

	if (names->file == probe->object)
		return;
	close_file(names);
	names->file = probe->object;
	level = log_set_level(LOG_SILENT);
	if (!binary_open(probe->file, probe->file, &names->binary) &&
	    !image_open(names->binary, 0, &names->image)) {
		symbols_read(names->image, &names->symbols);
		names_prepare(&names->symbols, names->binary->is_go);
	}
	log_set_level(level);
}

/* 0 if nothing is loaded from there. */
static __u64 address_of(const struct image *image, __u64 offset)
{
	vec_for(segment, &image->segments) {
		if (offset - segment->p_offset < segment->p_filesz)
			return offset - segment->p_offset + segment->p_vaddr;
	}
	return 0;
}

static enum probed_insn classify(const struct image *image, __u64 address)
{
	static const enum probed_insn of_class[INSN_CLASSES] = {
		[INSN_STEPPED] = PROBED_STEPPED,
		[INSN_EMULATED] = PROBED_EMULATED,
		[INSN_NOP] = PROBED_NOP,
		[INSN_RET] = PROBED_RET,
	};
	struct insn insn;

	if (!image_decode(image, address, &(struct registers){}, &insn))
		return PROBED_UNKNOWN;
	if (insn.landing_pad)
		return PROBED_LANDING_PAD;
	/* Which of the longer ones the kernel turns into a call depends on its version. */
	if (insn.insn_class == INSN_NOP && insn.length >= 5)
		return insn.length == 5 ? PROBED_NOP5 : PROBED_UNKNOWN;
	return of_class[insn.insn_class];
}

static const struct symbol *symbol_around(const struct symbols *symbols, __u64 address)
{
	const struct symbol *best = NULL;

	vec_for(symbol, symbols) {
		if (symbol->address != address && address - symbol->address >= symbol->size)
			continue;
		if (!best || symbol->address > best->address ||
		    names_compare_aliases(symbol, best) < 0)
			best = symbol;
	}
	return best;
}

static void name_uprobe(struct function_names *names, struct attachment *probe)
{
	AUTO_FREE char *path = NULL;
	AUTO_FREE char *name = NULL;
	const struct symbol *symbol;
	__u64 address;

	open_file(names, probe);
	address = names->image ? address_of(names->image, probe->index) : 0;
	if (!address)
		return;
	probe->insn = classify(names->image, address);
	symbol = symbol_around(&names->symbols, address);
	if (!symbol)
		return;
	path = probe->where;
	*strrchr(path, ':') = '\0';
	name = names_display(symbol);
	probe->where = address == symbol->address
			       ? xasprintf("%s:%s", path, name)
			       : xasprintf("%s:%s+0x%llx", path, name, address - symbol->address);
}

/* A tracing link has one field for a program's id and for that of the kernel's BTF. */
static char *name_in_program(struct prog_scan *scan, const struct attachment *link)
{
	AUTO_CLOSE int fd = bpf_prog_get_fd_by_id(link->object);
	struct bpf_prog_info info;
	const char *name;

	if (fd < 0 || prog_read_info(fd, &info))
		return NULL;
	name = prog_func_name(prog_scan_btf(scan, info.btf_id), link->index);
	return name ? xasprintf("prog %u:%s", info.id, name) : NULL;
}

static char *name_in_kernel(struct prog_scan *scan, const struct attachment *link)
{
	const char *name =
		prog_func_name(prog_scan_kernel_btf(scan, link->object, link->index), link->index);

	if (name && link->kind == AT_LSM && !strncmp(name, LSM_PREFIX, strlen(LSM_PREFIX)))
		name += strlen(LSM_PREFIX);
	return xstrdup(name);
}

void attachment_name(struct function_names *names, struct attachment *attachment)
{
	if (attachment->file) {
		name_uprobe(names, attachment);
	} else if (attachment->where || !attachment->index) {
		return;
	} else if (attachment_entry_kind(attachment->kind) != AT_KPROBE) {
		attachment->where = name_in_program(names->scan, attachment);
		attachment->in_program = attachment->where;
		attachment->where = attachment->where ?: name_in_kernel(names->scan, attachment);
	} else {
		if (!names->has_ksyms)
			ksyms_read(KSYMS_PATH, &names->ksyms);
		names->has_ksyms = true;
		attachment->where = xstrdup(ksyms_find(&names->ksyms, attachment->index));
	}
}

void function_names_clear(struct function_names *names)
{
	close_file(names);
	ksyms_clear(&names->ksyms);
}
