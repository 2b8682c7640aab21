// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "base/mem.h"
#include "serve/address.h"
#include "unit.h"

#ifdef HAVE_LIBEVENT

TEST(addresses_are_parsed)
{
	static const char *const cases[][2] = {
		{ ADDRESS_DEFAULT, "127.0.0.1:9789" }, { "localhost:1", "127.0.0.1:1" },
		{ ":65535", "0.0.0.0:65535" },	       { "[::1]:0", "[::1]:0" },
		{ "[0:0::0]:80", "[::]:80" },
	};
	static const char *const wrong[] = {
		"",	      ":",	  "9789",   "127.0.0.1",
		"127.0.0.1:", "127.1:80", "::1:80", "[::1]",
		"[:80",	      "[]:80",	  ":65536", ":-1",
		":80x",	      "host:80",  ": 80",   "http://127.0.0.1:80",
	};
	union address address;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO_FREE char *text = NULL;

		assert_int_equal(address_parse(cases[i][0], &address), 0);
		text = address_format(&address);
		assert_string_equal(text, cases[i][1]);
	}
	log_set_level(LOG_SILENT);
	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
		assert_int_equal(address_parse(wrong[i], &address), -EUSAGE);
}

#else

TEST(addresses_are_parsed)
{
	print_message("this build has no libevent, and so no serve\n");
	skip();
}

#endif

RUN_TESTS(cmocka_unit_test(addresses_are_parsed))
