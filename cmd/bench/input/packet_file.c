// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "bench/input/packet_file.h"

#include <ctype.h>
#include <errno.h>
#include <linux/if_ether.h>

#include "bench/input/capture_pcap.h"

/* 60 bytes, from 192.0.2.1:49152 to 192.0.2.2:9. Those addresses are reserved for examples. */
static const char udp_headers[] =
	"\x02\0\0\0\0\x02\x02\0\0\0\0\x01\x08\0"
	"\x45\0\0\x2e\0\0\x40\0\x40\x11\xb6\xbb\xc0\0\x02\x01\xc0\0\x02\x02"
	"\xc0\0\0\x09\0\x1a\0\0";
static const char udp_payload[18];

static bool starts_with(const struct bytes *file, const char *magic)
{
	return file->size >= strlen(magic) && !memcmp(file->data, magic, strlen(magic));
}

static bool is_capture(const struct bytes *file)
{
	static const char *const magics[] = {
		"\xd4\xc3\xb2\xa1", "\xa1\xb2\xc3\xd4", "\x4d\x3c\xb2\xa1", "\xa1\xb2\x3c\x4d",
		"\x34\xcd\xb2\xa1", "\xa1\xb2\xcd\x34", "\n\r\r\n",
	};

	for (size_t i = 0; i < ARRAY_SIZE(magics); i++) {
		if (starts_with(file, magics[i]))
			return true;
	}
	return false;
}

/* Every real frame has a control character: a NUL in its headers, if nothing else. */
static bool is_text(const struct bytes *file)
{
	for (size_t i = 0; i < file->size; i++) {
		if (file->data[i] < ' ' && !isspace(file->data[i]))
			return false;
	}
	return true;
}

/* Any bytes make a packet, so the files that are given by mistake must be recognized. */
static const char *why_no_packet(const struct bytes *file)
{
	static const char compressed[] = "is compressed; unpack it, or pipe it in as '-'";
	static const char foreign[] = "is neither pcap nor pcapng; convert it with editcap -F pcap";
	static const char text[] = "is text; convert a hex dump with xxd -r -p or text2pcap";
	static const struct {
		const char *magic;
		const char *why;
	} kinds[] = {
		{ "\x1f\x8b\x08", compressed },
		{ "\x28\xb5\x2f\xfd", compressed },
		{ "\x04\x22\x4d\x18", compressed },
		{ "\3757zXZ", compressed },
		{ "BZh", compressed },
		{ "PK\x03\x04", compressed },
		{ "snoop", foreign },
		{ "GMBU", foreign },
		{ "\177ELF", "is an ELF file; give a packet or a capture" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		if (starts_with(file, kinds[i].magic))
			return kinds[i].why;
	}
	if (is_text(file))
		return text;
	if (file->size > PACKET_MAX_BYTES)
		return "is too long for one packet, and is no capture; save it as pcap or pcapng";
	if (file->size < ETH_HLEN)
		return "is shorter than an Ethernet header; give the whole frame";
	return NULL;
}

static int read_capture(struct bytes *file, const char *name, struct packets *packets)
{
#ifdef HAVE_LIBPCAP
	return capture_read(file, name, packets);
#else
	(void)file;
	(void)packets;
	return log_err(
		-EOPNOTSUPP,
		"%s is a capture, and this build has no libpcap; give one raw packet, or use a build that has it",
		name);
#endif
}

int packets_read(const char *path, struct packets *packets)
{
	AUTO(bytes_clear) struct bytes file = {};
	const char *why;
	int err;

	if (!path) {
		packets_add(packets, udp_headers, sizeof(udp_headers) - 1, udp_payload,
			    sizeof(udp_payload), 0);
		return 0;
	}
	err = input_read(path, PACKETS_MAX_FILE_BYTES, &file);
	if (err)
		return err;
	if (is_capture(&file))
		return read_capture(&file, input_name(path), packets);
	why = why_no_packet(&file);
	if (why)
		return log_err(-EINVAL, "%s %s", input_name(path), why);
	packets_add(packets, NULL, 0, file.data, file.size, 0);
	return 0;
}
