// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "unit.h"

#include <unistd.h>

#include "target/func/process_files.h"
#include "target/stack/code_files.h"

static struct mapped_file mapped_at(const struct mappings *mappings, __u64 address)
{
	vec_for(each, mappings) {
		if (address >= each->start && address < each->end)
			return (struct mapped_file){ each->start, each->end, each->offset,
						     each->inode, each->dev, .path = each->path };
	}
	fail();
	return (struct mapped_file){};
}

/* Two file systems can each have a file with the same inode number. */
TEST(an_added_file_is_known_by_its_device_and_its_inode)
{
	AUTO(mappings_clear) struct mappings mappings = {};
	AUTO(binary_releasep) struct binary *own = NULL;
	AUTO(code_files_clear) struct code_files files = { .skips_lines = true, .only_self = true };
	__u64 address = (uintptr_t)mapped_at;
	struct mapped_file mapped;

	process_read_all_mappings(getpid(), &mappings);
	assert_int_equal(process_open_executable(getpid(), &own), 0);
	code_files_add(&files, own, getpid());
	mapped = mapped_at(&mappings, address);
	assert_ptr_equal(code_files_look_up(&files, &mapped, getpid(), address)->binary, own);

	address = (uintptr_t)stdout;
	mapped = mapped_at(&mappings, address);
	mapped.inode = own->inode;
	mapped.dev = own->dev + 1;
	assert_null(code_files_look_up(&files, &mapped, getpid(), address)->binary);
}

/* In Node.js, reading the rest takes all that 4 s of its CPU time earn at a budget of 2%. */
TEST(self_time_needs_no_unwind_table_and_no_other_file)
{
	AUTO(mappings_clear) struct mappings mappings = {};
	AUTO(binary_releasep) struct binary *own = NULL;

	process_read_all_mappings(getpid(), &mappings);
	assert_int_equal(process_open_executable(getpid(), &own), 0);
	for (int only_self = 0; only_self < 2; only_self++) {
		AUTO(code_files_clear)
		struct code_files files = { .skips_lines = true, .only_self = only_self };
		__u64 address = (uintptr_t)mapped_at;
		struct mapped_file mapped = mapped_at(&mappings, address);
		const struct code_place *place;

		code_files_add(&files, own, getpid());
		place = code_files_look_up(&files, &mapped, getpid(), address);
		assert_true(place->function == place->offset && place->has_rules == !only_self);
		mapped = mapped_at(&mappings, (uintptr_t)stdout);
		place = code_files_look_up(&files, &mapped, getpid(), (uintptr_t)stdout);
		assert_int_equal(place->binary == NULL, only_self);
	}
}

/* Here libc stands for the plugin that was loaded next, at the same addresses. */
TEST(a_file_that_was_mapped_is_not_taken_for_the_one_that_is)
{
	AUTO(mappings_clear) struct mappings mappings = {};
	AUTO(code_files_clear) struct code_files files = { .skips_lines = true };
	struct mapped_file was, now;

	process_read_all_mappings(getpid(), &mappings);
	was = mapped_at(&mappings, (uintptr_t)mapped_at);
	now = mapped_at(&mappings, (uintptr_t)stdout);
	was.start = now.start;
	was.end = now.end;
	assert_int_equal(code_files_look_up(&files, &was, getpid(), was.start)->binary->inode,
			 was.inode);

	was.inode++;
	assert_null(code_files_look_up(&files, &was, getpid(), was.start)->binary);
}

RUN_TESTS(cmocka_unit_test(an_added_file_is_known_by_its_device_and_its_inode),
	  cmocka_unit_test(a_file_that_was_mapped_is_not_taken_for_the_one_that_is),
	  cmocka_unit_test(self_time_needs_no_unwind_table_and_no_other_file))
