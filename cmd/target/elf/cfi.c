// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/elf/cfi.h"

#include <dwarf.h>

#include "target/elf/image.h"

#define MOST_REGISTERS 256
#define MOST_STATES 64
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

static size_t encoded_size(unsigned int encoding)
{
	static const size_t sizes[8] = { [DW_EH_PE_absptr] = 8,
					 [DW_EH_PE_udata2] = 2,
					 [DW_EH_PE_udata4] = 4,
					 [DW_EH_PE_udata8] = 8 };

	return sizes[encoding & 7];
}

unsigned int cfi_range_encoding(const Dwarf_CIE *cie)
{
	size_t at = 0;

	if (cie->augmentation[0] != 'z')
		return DW_EH_PE_omit;
	for (const char *letter = cie->augmentation + 1; at < cie->augmentation_data_size;
	     letter++) {
		unsigned int operand = cie->augmentation_data[at];

		if (*letter == 'R')
			return operand;
		if (*letter == 'L')
			at++;
		else if (*letter == 'P' && encoded_size(operand))
			at += 1 + encoded_size(operand);
		else
			break;
	}
	return DW_EH_PE_omit;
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

		if (!fits || (*kinds == 'r' && number >= MOST_REGISTERS) ||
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
		if (!kinds || states > MOST_STATES || !take_operands(&reader, kinds))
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

	return address_size && (has_data || !cie->augmentation[0]) &&
	       skip(&reader, 2 * address_size) && take_operands(&reader, has_data ? "b" : "") &&
	       instructions_are_bounded(initial) && instructions_are_bounded(reader);
}

bool cfi_is_bounded(Elf *elf, const char *section)
{
	const unsigned char *ident = (const unsigned char *)elf_getident(elf, NULL);
	bool is_eh_frame = !strcmp(section, ".eh_frame");
	GElf_Shdr header;
	Elf_Data *data = elf_getdata(image_section(elf, section, &header), NULL);
	Dwarf_CFI_Entry entry, cie;
	Dwarf_Off next, unused;
	int end = 1;

	for (Dwarf_Off at = 0; data && data->d_buf &&
			       !(end = dwarf_next_cfi(ident, data, is_eh_frame, at, &next, &entry));
	     at = next) {
		if (dwarf_cfi_cie_p(&entry))
			continue;
		if (dwarf_next_cfi(ident, data, is_eh_frame, entry.fde.CIE_pointer, &unused,
				   &cie) ||
		    !dwarf_cfi_cie_p(&cie) || !fde_is_bounded(&entry.fde, &cie.cie))
			return false;
	}
	return end > 0;
}
