// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/elf/ifunc.h"

#include "target/func/process_files.h"

#define RESOLVER_MAX_BYTES 8192

static const char in_vdso[] = "it runs in the kernel's vDSO, which cannot be probed";

static bool starts_function(struct extents *extents, __u64 address)
{
	const struct extent *extent = extents_find(extents, address);

	return extent && extent->start == address && !image_is_stub(extents->image, address);
}

static void add_candidate(struct implementations *found, __u64 address)
{
	vec_for(known, found) {
		if (*known == address)
			return;
	}
	*vec_push(found) = address;
}

/* Whether the text at `address` is the name or the version of a symbol of the vDSO. */
static bool names_vdso(const struct image *image, __u64 address)
{
	static const char *const starts[] = { "LINUX_2.6", "__vdso_", "__kernel_" };
	struct code data = image_data(image, address);

	for (size_t i = 0; i < ARRAY_SIZE(starts); i++) {
		if (data.size >= strlen(starts[i]) &&
		    !memcmp(data.bytes, starts[i], strlen(starts[i])))
			return true;
	}
	return false;
}

/* A resolver can only return a function whose address it takes or loads. */
static void read_resolver(struct extents *extents, __u64 resolver, struct implementations *found)
{
	const struct extent *extent = extents_find(extents, resolver);
	struct image *image = extents->image;
	struct registers registers = { 0 };
	struct insn insn;

	if (!extent || extent->end - resolver > RESOLVER_MAX_BYTES)
		return;
	for (__u64 at = resolver; at < extent->end && image_decode(image, at, &registers, &insn);
	     at += insn.length) {
		__u64 address = insn.ref;

		if (insn.flow != FLOW_NEXT || !insn.ref_kind)
			continue;
		if (names_vdso(image, address))
			found->error = in_vdso;
		if (insn.ref_kind != REF_ADDRESS)
			address = image_pointer(image, address);
		if (address != resolver && starts_function(extents, address))
			add_candidate(found, address);
	}
}

/* The loader stores the choice wherever the file itself refers to the function. */
static __u64 read_choice(struct extents *extents, __u64 resolver)
{
	struct image *image = extents->image;
	__u64 load_address;
	__u64 bias;

	if (process_find_mapping(image->pid, image->binary, image_offset(image, resolver),
				 &load_address))
		return 0;
	bias = load_address - resolver;
	image_relocate(image);
	vec_for(relocation, &image->relocations) {
		__u64 choice;

		if (relocation->ifunc && relocation->value == resolver &&
		    !process_read_word(image->pid, bias + relocation->address, &choice) &&
		    choice - bias != resolver && starts_function(extents, choice - bias))
			return choice - bias;
	}
	return 0;
}

void ifunc_find(struct extents *extents, __u64 resolver, struct implementations *found)
{
	__u64 choice = extents->image->pid ? read_choice(extents, resolver) : 0;

	*found = (struct implementations){ .chosen = choice };
	if (choice)
		*vec_push(found) = choice;
	else
		read_resolver(extents, resolver, found);
	if (found->error)
		found->count = 0;
	else if (!found->count)
		found->error =
			"it is an IFUNC whose implementations cannot be found: name one of them";
}
