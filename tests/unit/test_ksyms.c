// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <sys/mman.h>

#include "host/ksyms.h"
#include "unit.h"

static void read_text(const char *text, struct ksyms *ksyms)
{
	AUTO_CLOSE int fd = memfd_create("kallsyms", 0);
	AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", fd);

	assert_int_equal(write(fd, text, strlen(text)), strlen(text));
	assert_int_equal(ksyms_read(path, ksyms), 0);
}

TEST(an_address_belongs_to_the_function_below_it)
{
	AUTO(ksyms_clear) struct ksyms ksyms = {};

	read_text("ffffffffc0000000 t veth_xmit\t[veth]\n"
		  "ffffffff81000100 T __memcpy\n"
		  "ffffffff81000100 W memcpy\n"
		  "ffffffff81000100 T __pi_memcpy\n"
		  "ffffffff81000180 D some_data\n"
		  "ffffffff81000190 t $x\n"
		  "ffffffff810001f0 T __pfx_last\n"
		  "ffffffff81000200 T last",
		  &ksyms);
	assert_null(ksyms_find(&ksyms, 0xffffffff810000ff));
	assert_string_equal(ksyms_find(&ksyms, 0xffffffff81000100), "memcpy");
	assert_string_equal(ksyms_find(&ksyms, 0xffffffff810001ff), "memcpy");
	assert_string_equal(ksyms_find(&ksyms, 0xffffffff81000200), "last");
	assert_null(ksyms_find(&ksyms, 0xffffffffa0000000));
	assert_string_equal(ksyms_find(&ksyms, 0xffffffffc0000010), "veth_xmit");
}

TEST(hidden_addresses_and_broken_lines_give_no_names)
{
	AUTO(ksyms_clear) struct ksyms ksyms = {};

	read_text("0000000000000000 T hidden\n\nffff\nffff \nffff T\nffff T \nT name\nffff ",
		  &ksyms);
	assert_int_equal(ksyms.count, 0);
	assert_null(ksyms_find(&ksyms, 0xffff));
	assert_int_equal(ksyms_read("/nonexistent", &ksyms), -ENOENT);
}

RUN_TESTS(cmocka_unit_test(an_address_belongs_to_the_function_below_it),
	  cmocka_unit_test(hidden_addresses_and_broken_lines_give_no_names))
