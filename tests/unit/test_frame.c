// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "bench/input/frame.h"

#include <linux/if_ether.h>

#include "base/mem.h"
#include "unit.h"

#define ADDRESSES "DDDDDDSSSSSS"
#define TAG "\x81\0\0\x07"
/* With four bytes of options, and eight of UDP. */
#define IPV4(fragment) "\x08\0\x46\0\0\x20\0\0" fragment "\x40\x11\0\0ssssddddoooo"
/* With eight bytes of destination options, and eight of TCP. */
#define IPV6 "\x86\xdd\x60\0\0\0\0\x10\x3c\x40ssssssssssssssssdddddddddddddddd\x06\0oooooo"

/* An exact copy, so that the sanitizer sees a read past the end. */
static void check(const char *frame, size_t size, enum runnable_layer layer, const char *expected,
		  size_t expected_size)
{
	AUTO_FREE unsigned char *copy = xmemdup(frame, size);

	assert_int_equal(frame_for_hook(copy, size, layer), expected_size);
	assert_memory_equal(copy, expected, expected_size);
}

#define CHECK(frame, layer, expected) \
	check(frame, sizeof(frame) - 1, layer, expected, sizeof(expected) - 1)

TEST(tags_and_padding_go_as_the_stack_takes_them)
{
	CHECK(ADDRESSES TAG TAG "\x08\x06", LAYER_WIRE, ADDRESSES TAG TAG "\x08\x06");
	CHECK(ADDRESSES TAG TAG "\x08\x06", LAYER_LINK, ADDRESSES TAG "\x08\x06");
	CHECK(ADDRESSES TAG TAG "\x08\x06", LAYER_IP, "");
	CHECK(ADDRESSES TAG TAG IPV4("\0\0") "uuuuuuuupad", LAYER_IP,
	      ADDRESSES IPV4("\0\0") "uuuuuuuu");
}

TEST(a_socket_gets_its_own_protocol_past_all_options)
{
	CHECK(ADDRESSES IPV4("\0\0") "uuuuuuuupad", LAYER_UDP, ADDRESSES "\x08\0uuuuuuuu");
	CHECK(ADDRESSES IPV4("\0\0") "uuuuuuuu", LAYER_TCP, "");
	CHECK(ADDRESSES IPV4("\0\x01") "uuuuuuuu", LAYER_UDP, "");
	CHECK(ADDRESSES IPV6 "tttttttt", LAYER_TCP, ADDRESSES "\x86\xddtttttttt");
}

TEST(a_frame_that_ends_in_its_headers_reaches_no_socket)
{
	for (size_t size = ETH_HLEN; size < sizeof(ADDRESSES TAG IPV6) - 1; size++)
		check(ADDRESSES TAG IPV6, size, LAYER_TCP, "", 0);
	for (size_t size = ETH_HLEN; size < sizeof(ADDRESSES IPV4("\0\0")) - 1; size++)
		check(ADDRESSES IPV4("\0\0"), size, LAYER_UDP, "", 0);
}

RUN_TESTS(cmocka_unit_test(tags_and_padding_go_as_the_stack_takes_them),
	  cmocka_unit_test(a_socket_gets_its_own_protocol_past_all_options),
	  cmocka_unit_test(a_frame_that_ends_in_its_headers_reaches_no_socket))
