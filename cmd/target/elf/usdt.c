// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/elf/usdt.h"

#include <ctype.h>

#include "base/text.h"

#define NOTE_OWNER "stapsdt"
#define NOTE_TYPE 3

/* How a note begins. Its three strings follow. */
struct addresses {
	__u64 probe;
	__u64 base; /* of .stapsdt.base, which shows how far a tool has moved the code since */
	__u64 semaphore;
};

/* The string at `*at`, which moves past it; or NULL if it does not end before `end`. */
static const char *take_string(const char **at, const char *end)
{
	const char *text = *at;
	const char *nul = memchr(text, '\0', end - text);

	*at = nul ? nul + 1 : end;
	return nul ? text : NULL;
}

static void add_note(const struct image *image, const char *at, size_t size, __u64 base,
		     struct usdt_notes *notes)
{
	const char *end = at + size;
	struct addresses addresses;
	struct usdt_note note;
	__u64 moved;

	if (size < sizeof(addresses))
		return;
	memcpy(&addresses, at, sizeof(addresses));
	at += sizeof(addresses);
	moved = base && addresses.base ? base - addresses.base : 0;
	note.provider = take_string(&at, end);
	note.name = take_string(&at, end);
	note.operands = take_string(&at, end);
	note.address = addresses.probe + moved;
	note.semaphore = addresses.semaphore ? addresses.semaphore + moved : 0;
	/* The linker leaves the address 0 in the notes of code that it has dropped. */
	if (note.operands && addresses.probe && image_code(image, note.address).size)
		*vec_push(notes) = note;
}

static int compare_notes(const void *a, const void *b)
{
	const struct usdt_note *left = a;
	const struct usdt_note *right = b;

	return strcmp(left->provider, right->provider)
		       ?: strcmp(left->name, right->name) ?: COMPARE(left->address, right->address);
}

void usdt_read(const struct image *image, struct usdt_notes *notes)
{
	GElf_Shdr header;
	__u64 base = image_section(image->elf, ".stapsdt.base", &header) ? header.sh_addr : 0;
	Elf_Data *data = elf_getdata(image_section(image->elf, ".note.stapsdt", &header), NULL);
	size_t owner_at, body_at;
	GElf_Nhdr note;

	if (!data || !data->d_buf)
		return;
	for (size_t at = 0; (at = gelf_getnote(data, at, &note, &owner_at, &body_at));) {
		const char *bytes = data->d_buf;

		if (note.n_type == NOTE_TYPE && note.n_namesz == sizeof(NOTE_OWNER) &&
		    !memcmp(bytes + owner_at, NOTE_OWNER, sizeof(NOTE_OWNER)))
			add_note(image, bytes + body_at, note.n_descsz, base, notes);
	}
	vec_sort(notes, compare_notes);
}

void usdt_notes_clear(struct usdt_notes *notes)
{
	vec_free(notes);
}

__u64 usdt_semaphore_offset(const struct image *image, const struct usdt_note *note)
{
	vec_for(segment, &image->segments) {
		__u64 skip = note->semaphore - segment->p_vaddr;
		__u64 offset = segment->p_offset + skip;

		/* The kernel adds to it in every process, so it had better be no code. */
		if ((segment->p_flags & (PF_W | PF_X)) == PF_W && skip < segment->p_filesz &&
		    offset % sizeof(__u16) == 0 && offset <= UINT32_MAX)
			return offset;
	}
	return 0;
}

/* The address of the variable, or 0 if there is none, or several that the source could mean. */
static __u64 find_variable(const struct image *image, const char *wanted, const char *source)
{
	int count = dwfl_module_getsymtab(image->module);
	const char *file = "";
	__u64 found = 0;
	int best = 0;

	for (int i = 1; i < count; i++) {
		GElf_Addr address;
		GElf_Sym entry;
		const char *name = dwfl_module_getsym_info(image->module, i, &entry, &address, NULL,
							   NULL, NULL);
		int rank = 1;

		if (name && GELF_ST_TYPE(entry.st_info) == STT_FILE)
			file = name;
		if (!name || GELF_ST_TYPE(entry.st_info) > STT_FUNC || !entry.st_shndx ||
		    strncmp(name, wanted, strlen(wanted)) != 0 ||
		    !strchr("@", name[strlen(wanted)]))
			continue;
		/* A file's own variable hides a global one, and it cannot mean another file's. */
		if (source && GELF_ST_BIND(entry.st_info) != STB_LOCAL)
			rank = 2;
		else if (source && !strcmp(basename(file), basename(source)))
			rank = 3;
		if (rank >= best)
			found = rank > best || found == address ? address : 0;
		best = rank > best ? rank : best;
	}
	return found;
}

char *usdt_resolve_symbols(const struct image *image, const struct usdt_note *note,
			   const char *source)
{
	char *resolved = xstrdup("");

	for (const char *at = note->operands; *at;) {
		size_t length = 0;
		AUTO_FREE char *word = NULL;
		AUTO_FREE char *number = NULL;
		bool may_be_symbol;
		__u64 address;

		while (isalnum((unsigned char)at[length]) || at[length] == '_' || at[length] == '.')
			length++;
		word = xcheck(strndup(at, length ?: 1));
		/* Registers are words too: after "%" on x86-64, and anywhere but after ":lo12:" on
		 * arm64. */
		may_be_symbol = length && !isdigit((unsigned char)*at) && at > note->operands &&
				(image->is_x86 ? at[-1] != '%' : at[-1] == ':');
		address = may_be_symbol ? find_variable(image, word, source) : 0;
		number = address ? xasprintf("%llu", address) : NULL;
		text_append(&resolved, "", number ?: word);
		at += length ?: 1;
	}
	return resolved;
}
