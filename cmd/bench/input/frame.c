// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "bench/input/frame.h"

#include <linux/if_ether.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <string.h>
#include <sys/param.h>

#define TYPE_OFFSET (2 * (size_t)ETH_ALEN)
#define VLAN_TAG_BYTES 4

struct ip_packet {
	size_t header_size;
	size_t size; /* 0 where segmentation offload has yet to fill it in */
	int protocol; /* -1 in a later fragment, which has no transport header */
};

static unsigned int ether_type(const unsigned char *frame)
{
	return frame[TYPE_OFFSET] << 8 | frame[TYPE_OFFSET + 1];
}

int frame_family(const unsigned char *frame)
{
	if (ether_type(frame) == ETH_P_IP)
		return AF_INET;
	return ether_type(frame) == ETH_P_IPV6 ? AF_INET6 : AF_UNSPEC;
}

static size_t cut_out(unsigned char *frame, size_t size, size_t offset, size_t length)
{
	memmove(frame + offset, frame + offset + length, size - offset - length);
	return size - length;
}

static bool has_tag(const unsigned char *frame, size_t size)
{
	return size >= ETH_HLEN + VLAN_TAG_BYTES &&
	       (ether_type(frame) == ETH_P_8021Q || ether_type(frame) == ETH_P_8021AD);
}

static bool read_ipv4(const unsigned char *data, size_t size, struct ip_packet *packet)
{
	struct iphdr ip;

	if (size < sizeof(ip))
		return false;
	memcpy(&ip, data, sizeof(ip));
	*packet = (struct ip_packet){ (size_t)4 * ip.ihl, ntohs(ip.tot_len),
				      ntohs(ip.frag_off) & IP_OFFMASK ? -1 : ip.protocol };
	return packet->header_size >= sizeof(ip);
}

static bool read_ipv6(const unsigned char *data, size_t size, struct ip_packet *packet)
{
	struct ip6_hdr ip;

	if (size < sizeof(ip))
		return false;
	memcpy(&ip, data, sizeof(ip));
	*packet = (struct ip_packet){ sizeof(ip), ip.ip6_plen ? sizeof(ip) + ntohs(ip.ip6_plen) : 0,
				      ip.ip6_nxt };
	while ((packet->protocol == IPPROTO_HOPOPTS || packet->protocol == IPPROTO_ROUTING ||
		packet->protocol == IPPROTO_DSTOPTS) &&
	       packet->header_size + sizeof(struct ip6_ext) <= size) {
		packet->protocol = data[packet->header_size];
		packet->header_size += 8 * ((size_t)data[packet->header_size + 1] + 1);
	}
	return true;
}

size_t frame_for_hook(unsigned char *frame, size_t size, enum runnable_layer layer)
{
	struct ip_packet packet;

	if (layer == LAYER_WIRE)
		return size;
	/* The outer tag moves into the sk_buff before tc, and VLAN devices take off the rest. */
	while (has_tag(frame, size)) {
		size = cut_out(frame, size, TYPE_OFFSET, VLAN_TAG_BYTES);
		if (layer == LAYER_LINK)
			break;
	}
	if (layer == LAYER_LINK)
		return size;
	if (!frame_family(frame) || !(frame_family(frame) == AF_INET ? read_ipv4 : read_ipv6)(
					    frame + ETH_HLEN, size - ETH_HLEN, &packet))
		return 0;
	/* ip_rcv() trims the padding of a short frame. */
	if (packet.size)
		size = MIN(size, ETH_HLEN + packet.size);
	if (size < ETH_HLEN + packet.header_size)
		return 0;
	if (layer == LAYER_IP)
		return size;
	if (packet.protocol != (layer == LAYER_UDP ? IPPROTO_UDP : IPPROTO_TCP))
		return 0;
	return cut_out(frame, size, ETH_HLEN, packet.header_size);
}
