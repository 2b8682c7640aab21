// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* libpcap's headers clash with linux/bpf.h, so nothing else includes them. */
#include <arpa/inet.h>
#include <errno.h>
#include <net/ethernet.h>
#include <net/if_arp.h>
#include <pcap/pcap.h>
#include <pcap/sll.h>

#include "bench/input/capture_pcap.h"
#include "bench/input/pcapng.h"

/* The one number of those below that files and libpcap disagree on. */
#define LINKTYPE_RAW 101

#ifndef ARPHRD_NETLINK
#define ARPHRD_NETLINK 824
#endif

/* Fills in the Ethernet header that stands for a packet's link header. False if none can. */
typedef bool translate_fn(const unsigned char *data, size_t size, struct ether_header *header);

DEFINE_CLEANUP(pcap_t *, pcap_close)

static bool from_cooked(__u16 protocol, __u16 device, int packet_type, const void *source,
			size_t source_size, struct ether_header *header)
{
	static const unsigned char destinations[][ETH_ALEN] = {
		[LINUX_SLL_BROADCAST] = { 0xff, 0xff, 0xff, 0xff, 0xff, 0xff },
		[LINUX_SLL_MULTICAST] = { 1, 0, 0x5e, 0, 0, 1 },
	};

	if (packet_type == LINUX_SLL_BROADCAST || packet_type == LINUX_SLL_MULTICAST)
		memcpy(header->ether_dhost, destinations[packet_type], ETH_ALEN);
	header->ether_type = protocol;
	if (source_size == ETH_ALEN)
		memcpy(header->ether_shost, source, ETH_ALEN);
	return ntohs(protocol) >= ETH_P_802_3_MIN && ntohs(device) != ARPHRD_NETLINK;
}

static bool from_sll(const unsigned char *data, size_t size, struct ether_header *header)
{
	struct sll_header sll;

	(void)size;
	memcpy(&sll, data, sizeof(sll));
	return from_cooked(sll.sll_protocol, sll.sll_hatype, ntohs(sll.sll_pkttype), sll.sll_addr,
			   ntohs(sll.sll_halen), header);
}

static bool from_sll2(const unsigned char *data, size_t size, struct ether_header *header)
{
	struct sll2_header sll;

	(void)size;
	memcpy(&sll, data, sizeof(sll));
	return from_cooked(sll.sll2_protocol, sll.sll2_hatype, sll.sll2_pkttype, sll.sll2_addr,
			   sll.sll2_halen, header);
}

static bool from_ip(const unsigned char *data, size_t size, struct ether_header *header)
{
	int version = size ? *data >> 4 : 0;

	header->ether_type = htons(version == 4 ? ETHERTYPE_IP : ETHERTYPE_IPV6);
	return version == 4 || version == 6;
}

/* Systems number their address families differently, so the IP version decides. */
static bool from_loopback(const unsigned char *data, size_t size, struct ether_header *header)
{
	return from_ip(data + sizeof(__u32), size - sizeof(__u32), header);
}

static const struct link {
	int type;
	size_t header_size;
	translate_fn *translate; /* NULL for Ethernet */
} links[] = {
	{ DLT_EN10MB, 0, NULL },
	{ DLT_LINUX_SLL, SLL_HDR_LEN, from_sll },
	{ DLT_LINUX_SLL2, SLL2_HDR_LEN, from_sll2 },
	{ DLT_RAW, 0, from_ip },
	{ DLT_IPV4, 0, from_ip },
	{ DLT_IPV6, 0, from_ip },
	{ DLT_NULL, sizeof(__u32), from_loopback },
	{ DLT_LOOP, sizeof(__u32), from_loopback },
};

static const struct link *find_link(int type)
{
	for (const struct link *link = links; link < links + ARRAY_SIZE(links); link++) {
		if (link->type == (type == LINKTYPE_RAW ? DLT_RAW : type))
			return link;
	}
	return NULL;
}

static void add_packet(struct packets *packets, const struct link *link,
		       const struct pcap_pkthdr *record, const unsigned char *data)
{
	struct ether_header header = { .ether_dhost = { 2, 0, 0, 0, 0, 2 },
				       .ether_shost = { 2, 0, 0, 0, 0, 1 } };
	size_t missing = record->len > record->caplen ? record->len - record->caplen : 0;

	if (!link || record->caplen < link->header_size ||
	    (link->translate && !link->translate(data, record->caplen, &header)))
		packets->skipped++;
	else
		packets_add(packets, &header, link->translate ? sizeof(header) : 0,
			    data + link->header_size, record->caplen - link->header_size, missing);
}

static int read_packets(pcap_t *capture, const struct link_types *types, const char *name,
			struct packets *packets)
{
	struct pcap_pkthdr *record;
	const unsigned char *data;
	size_t count = 0;
	int status;

	while ((status = pcap_next_ex(capture, &record, &data)) == 1) {
		if (++count > PACKETS_MAX)
			return log_err(
				-EFBIG,
				"%s has more than the limit of %d packets; keep fewer, as with tcpdump -r FILE -c N -w NEW",
				name, PACKETS_MAX);
		add_packet(packets,
			   find_link(count <= types->count ? types->items[count - 1]
							   : pcap_datalink(capture)),
			   record, data);
	}
	/* A capture that is still being written, or whose writer was killed, ends like this. */
	packets->ends_early = status == PCAP_ERROR && count && feof(pcap_file(capture));
	if (status == PCAP_ERROR && !packets->ends_early)
		return log_err(
			-EINVAL,
			"cannot read packet %zu of %s: %s; save it again, as with editcap -F pcap FILE NEW",
			count + 1, name, pcap_geterr(capture));
	if (!packets->list.count)
		return log_err(-ENODATA, "%s holds no %spacket; capture again", name,
			       count ? "Ethernet or IP " : "");
	return 0;
}

static void link_types_clear(struct link_types *types)
{
	vec_free(types);
}

int capture_read(struct bytes *file, const char *name, struct packets *packets)
{
	AUTO(link_types_clear) struct link_types types = {};
	AUTO(pcap_closep) pcap_t *capture = NULL;
	char error[PCAP_ERRBUF_SIZE] = "";
	FILE *stream;

	pcapng_make_uniform(file, &types);
	stream = xcheck(fmemopen(file->data, file->size, "r"));
	capture = pcap_fopen_offline(stream, error);
	if (!capture) {
		fclose(stream);
		return log_err(-EINVAL, "cannot read the capture %s: %s; save it again", name,
			       error);
	}
	if (find_link(pcap_datalink(capture)))
		return read_packets(capture, &types, name, packets);
	return log_err(
		-EOPNOTSUPP,
		"%s has the link type %s; capture on an Ethernet or IP interface, or on 'any'",
		name, pcap_datalink_val_to_description_or_dlt(pcap_datalink(capture)));
}
