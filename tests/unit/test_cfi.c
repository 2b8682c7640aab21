// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Each test damages a private copy of this program's own file. */
#include "target/elf/cfi.h"

#include <dwarf.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "target/elf/image.h"
#include "unit.h"

/* The words of .eh_frame_hdr: three of header, and then a code and a record for each entry. */
#define INDEX_COUNT 2
#define INDEX_RECORD(entry) (4 + 2 * (entry))
/* A record's length, CIE, start and size, and the length of its augmentation data. */
#define RECORD_HEADER 17

static const __u8 absurd_register[] = { DW_CFA_undefined, 0xff, 0xff, 0xff, 0x3f };

struct copy {
	char *bytes;
	size_t size;
	__s32 *index;
};

static void copy_clear(struct copy *copy)
{
	munmap(copy->bytes, copy->size);
}

static struct copy own_file(void)
{
	AUTO_CLOSE int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
	struct copy copy = { .size = lseek(fd, 0, SEEK_END) };
	GElf_Shdr header;
	Elf *elf;

	copy.bytes = mmap(NULL, copy.size, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);
	elf_version(EV_CURRENT);
	elf = elf_memory(copy.bytes, copy.size);
	assert_non_null(image_section(elf, ".eh_frame_hdr", &header));
	copy.index = (__s32 *)(copy.bytes + header.sh_offset);
	elf_end(elf);
	return copy;
}

static bool is_bounded(const struct copy *copy)
{
	Elf *elf = elf_memory(copy->bytes, copy->size);
	bool bounded = cfi_eh_frame_is_bounded(elf);

	assert_non_null(elf);
	elf_end(elf);
	return bounded;
}

static void remove_sections(struct copy *copy)
{
	Elf64_Ehdr *header = (Elf64_Ehdr *)copy->bytes;

	header->e_shoff = header->e_shnum = header->e_shstrndx = 0;
}

static __u32 *record_of(const struct copy *copy, int entry)
{
	return (__u32 *)((char *)copy->index + copy->index[INDEX_RECORD(entry)]);
}

static int max_entry(const struct copy *copy)
{
	int longest = 0;

	for (int entry = 0; entry < copy->index[INDEX_COUNT]; entry++) {
		if (*record_of(copy, entry) > *record_of(copy, longest))
			longest = entry;
	}
	return longest;
}

static void damage_a_record(struct copy *copy)
{
	char *record = (char *)record_of(copy, max_entry(copy));

	memcpy(record + RECORD_HEADER, absurd_register, sizeof(absurd_register));
}

TEST(a_whole_file_passes_with_and_without_sections)
{
	AUTO(copy_clear) struct copy copy = own_file();

	assert_true(is_bounded(&copy));
	remove_sections(&copy);
	assert_true(is_bounded(&copy));
}

TEST(an_absurd_register_is_found_with_and_without_sections)
{
	AUTO(copy_clear) struct copy copy = own_file();

	damage_a_record(&copy);
	assert_false(is_bounded(&copy));
	remove_sections(&copy);
	assert_false(is_bounded(&copy));
}

TEST(a_record_that_only_the_index_leads_to_is_checked)
{
	AUTO(copy_clear) struct copy copy = own_file();
	__u32 *first = record_of(&copy, 0);

	for (int entry = 0; entry < copy.index[INDEX_COUNT]; entry++)
		first = record_of(&copy, entry) < first ? record_of(&copy, entry) : first;
	/* A length of 0 ends the table. */
	*first = 0;
	assert_true(is_bounded(&copy));
	damage_a_record(&copy);
	assert_false(is_bounded(&copy));
}

TEST(an_index_may_not_have_one_record_read_over_and_over)
{
	AUTO(copy_clear) struct copy copy = own_file();
	__s32 longest = copy.index[INDEX_RECORD(max_entry(&copy))];

	for (int entry = 0; entry < copy.index[INDEX_COUNT]; entry++)
		copy.index[INDEX_RECORD(entry)] = longest;
	assert_false(is_bounded(&copy));
}

TEST(an_index_that_is_longer_than_its_section_is_refused)
{
	AUTO(copy_clear) struct copy copy = own_file();

	copy.index[INDEX_COUNT]++;
	assert_false(is_bounded(&copy));
}

RUN_TESTS(cmocka_unit_test(a_whole_file_passes_with_and_without_sections),
	  cmocka_unit_test(an_absurd_register_is_found_with_and_without_sections),
	  cmocka_unit_test(a_record_that_only_the_index_leads_to_is_checked),
	  cmocka_unit_test(an_index_may_not_have_one_record_read_over_and_over),
	  cmocka_unit_test(an_index_that_is_longer_than_its_section_is_refused))
