// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/elf/cfi.h"

#include <dwarf.h>

#define MAX_REGISTERS 256
#define MAX_STATES 64
/* A CIE is read again for each of its records. Compilers write under 20 bytes. */
#define MAX_INITIAL_BYTES 256
/* The commonest instructions are in the top two bits, and have an operand in the rest. */
#define PACKED_OPCODE 0xc0

/* Each instruction's operands: a register, a number, a block with its length, or so many bytes. */
static const char *const operands[] = {
	[DW_CFA_nop] = "",
	[DW_CFA_advance_loc1] = "1",
	[DW_CFA_advance_loc2] = "2",
	[DW_CFA_advance_loc4] = "4",
	[DW_CFA_offset_extended] = "rn",
	[DW_CFA_restore_extended] = "r",
	[DW_CFA_undefined] = "r",
	[DW_CFA_same_value] = "r",
	[DW_CFA_register] = "rr",
	[DW_CFA_remember_state] = "",
	[DW_CFA_restore_state] = "",
	[DW_CFA_def_cfa] = "rn",
	[DW_CFA_def_cfa_register] = "r",
	[DW_CFA_def_cfa_offset] = "n",
	[DW_CFA_def_cfa_expression] = "b",
	[DW_CFA_expression] = "rb",
	[DW_CFA_offset_extended_sf] = "rn",
	[DW_CFA_def_cfa_sf] = "rn",
	[DW_CFA_def_cfa_offset_sf] = "n",
	[DW_CFA_val_offset] = "rn",
	[DW_CFA_val_offset_sf] = "rn",
	[DW_CFA_val_expression] = "rb",
	[DW_CFA_GNU_window_save] = "",
	[DW_CFA_GNU_args_size] = "n",
	[DW_CFA_GNU_negative_offset_extended] = "rn",
};

struct reader {
	const __u8 *at;
	const __u8 *end;
};

struct table {
	Elf *elf;
	Elf_Data *data;
	bool is_eh_frame;
};

/* The start of .eh_frame_hdr, the index of .eh_frame, in the one form that linkers write. */
struct index_header {
	__u8 version;
	__u8 table_encoding;
	__u8 count_encoding;
	__u8 entry_encoding;
	__s32 table; /* where .eh_frame is, from this field */
	__u32 count;
};

/* Both are counted from the start of the index. */
struct index_entry {
	__s32 code;
	__s32 record;
};

static size_t encoded_size(unsigned int encoding)
{
	static const size_t sizes[8] = { [DW_EH_PE_absptr] = 8,
					 [DW_EH_PE_udata2] = 2,
					 [DW_EH_PE_udata4] = 4,
					 [DW_EH_PE_udata8] = 8 };

	return sizes[encoding & 7];
}

static unsigned int encoding_of(const Dwarf_CIE *cie, char wanted)
{
	size_t at = 0;

	if (cie->augmentation[0] != 'z')
		return DW_EH_PE_omit;
	for (const char *letter = cie->augmentation + 1; at < cie->augmentation_data_size;
	     letter++) {
		unsigned int operand = cie->augmentation_data[at];

		if (*letter == wanted)
			return operand;
		if (*letter == 'L' || *letter == 'R')
			at++;
		else if (*letter == 'P' && encoded_size(operand))
			at += 1 + encoded_size(operand);
		else
			break;
	}
	return DW_EH_PE_omit;
}

unsigned int cfi_range_encoding(const Dwarf_CIE *cie)
{
	return encoding_of(cie, 'R');
}

static bool skip(struct reader *reader, __u64 bytes)
{
	if (bytes > (size_t)(reader->end - reader->at))
		return false;
	reader->at += bytes;
	return true;
}

static bool take_leb128(struct reader *reader, __u64 *number)
{
	*number = 0;
	for (unsigned int shift = 0; shift < 64 && reader->at < reader->end; shift += 7) {
		*number |= (*reader->at & 0x7fULL) << shift;
		if (!(*reader->at++ & 0x80))
			return true;
	}
	return false;
}

static bool take_operands(struct reader *reader, const char *kinds)
{
	for (__u64 number = 0; *kinds; kinds++) {
		bool fits =
			*kinds <= '9' ? skip(reader, *kinds - '0') : take_leb128(reader, &number);

		if (!fits || (*kinds == 'r' && number >= MAX_REGISTERS) ||
		    (*kinds == 'b' && !skip(reader, number)))
			return false;
	}
	return true;
}

static bool instructions_are_bounded(struct reader reader)
{
	for (int states = 0; reader.at < reader.end;) {
		unsigned int opcode = *reader.at++;
		const char *kinds = opcode < ARRAY_SIZE(operands) ? operands[opcode] : NULL;

		if (opcode & PACKED_OPCODE)
			kinds = (opcode & PACKED_OPCODE) == DW_CFA_offset ? "n" : "";
		states += (opcode == DW_CFA_remember_state) - (opcode == DW_CFA_restore_state);
		if (!kinds || states > MAX_STATES || !take_operands(&reader, kinds))
			return false;
	}
	return true;
}

/* An FDE's instructions follow its range, and under `z` a block of data. */
static bool fde_is_bounded(const Dwarf_FDE *fde, const Dwarf_CIE *cie)
{
	struct reader initial = { cie->initial_instructions, cie->initial_instructions_end };
	struct reader reader = { fde->start, fde->end };
	bool has_data = cie->augmentation[0] == 'z';
	size_t address_size = has_data ? encoded_size(cfi_range_encoding(cie)) : sizeof(__u64);

	return initial.end - initial.at <= MAX_INITIAL_BYTES && address_size &&
	       (has_data || !cie->augmentation[0]) && skip(&reader, 2 * address_size) &&
	       take_operands(&reader, has_data ? "b" : "") && instructions_are_bounded(initial) &&
	       instructions_are_bounded(reader);
}

/* Returns as dwarf_next_cfi() does, and also -1 for a record that is not bounded. */
static int check_record(const struct table *table, Dwarf_Off at, Dwarf_Off *next)
{
	const unsigned char *ident = (const unsigned char *)elf_getident(table->elf, NULL);
	Dwarf_CFI_Entry entry, cie;
	Dwarf_Off unused;
	int end = dwarf_next_cfi(ident, table->data, table->is_eh_frame, at, next, &entry);

	if (end || dwarf_cfi_cie_p(&entry))
		return end;
	if (dwarf_next_cfi(ident, table->data, table->is_eh_frame, entry.fde.CIE_pointer, &unused,
			   &cie))
		return -1;
	return dwarf_cfi_cie_p(&cie) && fde_is_bounded(&entry.fde, &cie.cie) ? 0 : -1;
}

static bool has_bytes(const Elf_Data *data)
{
	return data && data->d_buf;
}

static bool records_are_bounded(const struct table *table)
{
	int end = !has_bytes(table->data);

	for (Dwarf_Off at = 0, next = 0; !end; at = next)
		end = check_record(table, at, &next);
	return end > 0;
}

static bool read_index_header(const Elf_Data *index, struct index_header *header)
{
	if (!has_bytes(index) || index->d_size < sizeof(*header))
		return false;
	memcpy(header, index->d_buf, sizeof(*header));
	return header->table_encoding == (DW_EH_PE_pcrel | DW_EH_PE_sdata4) &&
	       header->count_encoding == DW_EH_PE_udata4 &&
	       header->entry_encoding == (DW_EH_PE_datarel | DW_EH_PE_sdata4) && header->count &&
	       header->count <= (index->d_size - sizeof(*header)) / sizeof(struct index_entry);
}

static __s64 distance_to_table(const struct index_header *header)
{
	return (__s64)offsetof(struct index_header, table) + header->table;
}

/* An index may lead to bytes that a walk from one record to the next never reads as a record. */
static bool indexed_records_are_bounded(const struct table *table, const Elf_Data *index)
{
	struct index_header header;
	size_t bytes_read = 0;

	if (!has_bytes(table->data) || !read_index_header(index, &header))
		return false;
	for (size_t i = 0; i < header.count; i++) {
		struct index_entry entry;
		Dwarf_Off at, next;
		int end;

		memcpy(&entry, (const __u8 *)index->d_buf + sizeof(header) + i * sizeof(entry),
		       sizeof(entry));
		at = entry.record - distance_to_table(&header);
		end = at < table->data->d_size ? check_record(table, at, &next) : 1;
		/* Records do not overlap, so more bytes than the table has is damage too. */
		bytes_read += end ? 0 : next - at;
		if (end < 0 || bytes_read > table->data->d_size)
			return false;
	}
	return true;
}

/* libdw takes the last index that comes before the table. */
static Elf_Data *index_before(Elf *elf, Elf_Scn *table)
{
	Elf_Data *index = NULL;
	GElf_Shdr header;
	size_t names;

	if (elf_getshdrstrndx(elf, &names))
		return NULL;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section)) != table;) {
		if (gelf_getshdr(section, &header) &&
		    !strcmp(elf_strptr(elf, names, header.sh_name) ?: "", ".eh_frame_hdr"))
			index = elf_rawdata(section, NULL);
	}
	return index;
}

/* A linker that could not sort the records writes an index with no entries. */
static bool has_entries(const Elf_Data *index)
{
	return has_bytes(index) && index->d_size >= sizeof(struct index_header) &&
	       ((const __u8 *)index->d_buf)[offsetof(struct index_header, count_encoding)] !=
		       DW_EH_PE_omit;
}

/* Without sections, a segment holds the index, and the table may reach to the end of the file. */
static bool eh_frame_segment_is_bounded(Elf *elf)
{
	struct table table = { .elf = elf, .is_eh_frame = true };
	struct index_header header;
	GElf_Phdr segment = { 0 };
	size_t size = 0;
	Elf_Data *index;
	__u64 start;

	for (int i = 0; segment.p_type != PT_GNU_EH_FRAME; i++) {
		if (!gelf_getphdr(elf, i, &segment))
			return true;
	}
	index = elf_getdata_rawchunk(elf, (__s64)segment.p_offset, segment.p_filesz, ELF_T_BYTE);
	if (!read_index_header(index, &header) || !elf_rawfile(elf, &size))
		return false;
	start = segment.p_offset + distance_to_table(&header);
	table.data = elf_getdata_rawchunk(elf, (__s64)start, size - start, ELF_T_BYTE);
	return indexed_records_are_bounded(&table, index);
}

bool cfi_eh_frame_is_bounded(Elf *elf)
{
	GElf_Shdr header;
	Elf_Scn *section = image_section(elf, ".eh_frame", &header);
	struct table table = { elf, elf_rawdata(section, NULL), .is_eh_frame = true };
	Elf_Data *index;

	if (!section)
		return eh_frame_segment_is_bounded(elf);
	index = index_before(elf, section);
	return records_are_bounded(&table) &&
	       (!has_entries(index) || indexed_records_are_bounded(&table, index));
}

static bool debug_section_is_bounded(Elf *elf, const char *name)
{
	GElf_Shdr header;
	struct table table = { .elf = elf,
			       .data = elf_getdata(image_section(elf, name, &header), NULL) };

	return records_are_bounded(&table);
}

bool cfi_debug_frame_is_bounded(Elf *elf)
{
	return debug_section_is_bounded(elf, ".debug_frame") &&
	       debug_section_is_bounded(elf, ".zdebug_frame");
}

/* `base` is the address of the reader's next byte. A zero stays zero, and stands for none. */
static bool take_encoded(struct reader *reader, unsigned int encoding, __u64 base, __u64 *value)
{
	size_t size = encoded_size(encoding);

	*value = 0;
	if (encoding == DW_EH_PE_omit)
		return true;
	if (encoding == DW_EH_PE_uleb128)
		return take_leb128(reader, value);
	if (!size || (encoding & 0xf0) > DW_EH_PE_pcrel || !skip(reader, size))
		return false;
	memcpy(value, reader->at - size, size);
	if (encoding & DW_EH_PE_signed && size < sizeof(*value) && *value >> (8 * size - 1))
		*value |= ~0ULL << 8 * size;
	if (*value && encoding & DW_EH_PE_pcrel)
		*value += base;
	return true;
}

/* Returns how many bytes it has read. */
static size_t read_call_sites(struct code lsda, __u64 function, landing_pad_fn visit, void *context)
{
	struct reader reader = { lsda.bytes, lsda.bytes + lsda.size };
	__u64 pads, length, start, size, pad, unused;
	unsigned int encoding;

	if (!skip(&reader, 1) || !take_encoded(&reader, reader.at[-1], lsda.address + 1, &pads) ||
	    !skip(&reader, 1) ||
	    (reader.at[-1] != DW_EH_PE_omit && !take_leb128(&reader, &unused)) || !skip(&reader, 1))
		return 0;
	encoding = reader.at[-1];
	if (!take_leb128(&reader, &length) || length > (size_t)(reader.end - reader.at))
		return 0;
	reader.end = reader.at + length;
	while (take_encoded(&reader, encoding, 0, &start) &&
	       take_encoded(&reader, encoding, 0, &size) &&
	       take_encoded(&reader, encoding, 0, &pad) && take_leb128(&reader, &unused)) {
		if (pad)
			visit(context, (pads ?: function) + pad);
	}
	return length;
}

void cfi_for_landing_pads(const struct image *image, landing_pad_fn visit, void *context)
{
	GElf_Shdr header;
	Elf_Data *data = elf_rawdata(image_section(image->elf, ".eh_frame", &header), NULL);
	Dwarf_CFI_Entry entry, cie;
	Dwarf_Off next, unused;
	size_t bytes_read = 0;

	/* Tables do not overlap, so more bytes than the file has is damage. */
	for (Dwarf_Off at = 0; has_bytes(data) && bytes_read <= image->size &&
			       !dwarf_next_cfi(image->bytes, data, true, at, &next, &entry);
	     at = next) {
		__u64 base = header.sh_addr - (uintptr_t)data->d_buf;
		__u64 function, lsda, number;
		struct reader reader;

		if (dwarf_cfi_cie_p(&entry) ||
		    dwarf_next_cfi(image->bytes, data, true, entry.fde.CIE_pointer, &unused,
				   &cie) ||
		    !dwarf_cfi_cie_p(&cie))
			continue;
		reader = (struct reader){ entry.fde.start, entry.fde.end };
		if (take_encoded(&reader, encoding_of(&cie.cie, 'R'), base + (uintptr_t)reader.at,
				 &function) &&
		    skip(&reader, encoded_size(encoding_of(&cie.cie, 'R'))) &&
		    take_leb128(&reader, &number) &&
		    take_encoded(&reader, encoding_of(&cie.cie, 'L'), base + (uintptr_t)reader.at,
				 &lsda) &&
		    lsda && image_data(image, lsda).size)
			bytes_read +=
				read_call_sites(image_data(image, lsda), function, visit, context);
	}
}
