// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "bench/input/context.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/netfilter.h>
#include <stdint.h>
#include <sys/param.h>

#include "base/text.h"
#include "cli/value.h"

#define SYSCALL_BYTES 4096

#define PLACE(member)                                   \
	.offset = offsetof(union context_data, member), \
	.size = sizeof(((union context_data *)NULL)->member)
#define SKB(member)                                     \
	{                                               \
#member, CONTEXT_SKB, PLACE(skb.member) \
	}
#define LOOKUP(member, ...)                                                   \
	{                                                                     \
#member, CONTEXT_SK_LOOKUP, PLACE(lookup.member), __VA_ARGS__ \
	}

static const struct context_name hooks[] = {
	{ "prerouting", NF_INET_PRE_ROUTING },	 { "input", NF_INET_LOCAL_IN },
	{ "forward", NF_INET_FORWARD },		 { "output", NF_INET_LOCAL_OUT },
	{ "postrouting", NF_INET_POST_ROUTING }, {},
};

/* NFPROTO_IPV4 and NFPROTO_IPV6 have the same values. */
static const struct context_name families[] = { { "ipv4", AF_INET }, { "ipv6", AF_INET6 }, {} };
static const struct context_name protocols[] = { { "tcp", IPPROTO_TCP },
						 { "udp", IPPROTO_UDP },
						 {} };

const struct context_field context_fields[] = {
	{ "ingress_ifindex", CONTEXT_XDP, PLACE(xdp.ingress_ifindex) },
	{ "rx_queue_index", CONTEXT_XDP, PLACE(xdp.rx_queue_index) },
	SKB(mark),
	SKB(priority),
	SKB(ifindex),
	SKB(ingress_ifindex),
	{ "cb", CONTEXT_SKB, PLACE(skb.cb[0]), .elements = 5 },
	SKB(tstamp),
	SKB(wire_len),
	SKB(gso_segs),
	SKB(gso_size),
	SKB(hwtstamp),
	{ "flags", CONTEXT_FLOW_KEYS, PLACE(flow.flags) },
	{ "hook", CONTEXT_NETFILTER, PLACE(netfilter.hook), .names = hooks },
	{ "pf", CONTEXT_NETFILTER, PLACE(netfilter.pf), .names = families },
	LOOKUP(family, .names = families),
	LOOKUP(protocol, .names = protocols),
	LOOKUP(remote_ip4, .format = FIELD_ADDRESS),
	LOOKUP(remote_ip6, .format = FIELD_ADDRESS),
	LOOKUP(remote_port, .format = FIELD_PORT),
	LOOKUP(local_ip4, .format = FIELD_ADDRESS),
	LOOKUP(local_ip6, .format = FIELD_ADDRESS),
	/* The kernel has four bytes for it, in the byte order of the host. */
	{ "local_port", CONTEXT_SK_LOOKUP, offsetof(struct bpf_sk_lookup, local_port),
	  .size = sizeof(__u16) },
	{ "args", CONTEXT_RAW_TRACEPOINT, PLACE(args[0]), .elements = 12 },
	{},
};

static int parse_named(const struct context_field *field, const char *assignment, __u64 *number)
{
	const char *text = strchr(assignment, '=') + 1;
	bool is_number = value_number(text, 10, UINT32_MAX, number);
	AUTO_FREE char *names = NULL;

	for (const struct context_name *name = field->names; name->name; name++) {
		if (is_number ? *number == name->value : !strcmp(text, name->name)) {
			*number = name->value;
			return 0;
		}
		text_append(&names, ", ", name->name);
	}
	return log_err(-EUSAGE, "bad ctx '%s'; give one of %s", assignment, names);
}

static int parse_value(const struct context_field *field, const char *assignment,
		       unsigned char *bytes)
{
	const char *text = strchr(assignment, '=') + 1;
	__u64 max = UINT64_MAX >> (64 - 8 * MIN(field->size, sizeof(max)));
	bool is_ipv4 = field->size == sizeof(struct in_addr);
	__u64 number = 0;
	int err = 0;

	if (field->format == FIELD_ADDRESS)
		return inet_pton(is_ipv4 ? AF_INET : AF_INET6, text, bytes) == 1
			       ? 0
			       : log_err(-EUSAGE, "bad ctx '%s'; give an address, as in %s",
					 assignment, is_ipv4 ? "192.0.2.1" : "2001:db8::1");
	if (field->names)
		err = parse_named(field, assignment, &number);
	else if (!value_number(text, strncasecmp(text, "0x", 2) ? 10 : 0, max, &number))
		err = log_err(-EUSAGE, "bad ctx '%s'; give a whole number from 0 to %llu",
			      assignment, max);
	if (field->format == FIELD_PORT)
		number = htons(number);
	memcpy(bytes, &number, field->size);
	return err;
}

static int add_value(struct context *context, const struct context_field *field,
		     const char *assignment)
{
	const char *rest = assignment + strlen(field->name);
	AUTO_FREE char *digits = xcheck(strndup(rest + 1, strspn(rest + 1, "0123456789")));
	struct context_value *value = vec_push(&context->values);
	__u64 index = 0;

	if (!field->elements && *rest != '=')
		return log_err(-EUSAGE, "bad ctx '%s'; %s has no elements", assignment,
			       field->name);
	if (field->elements && (*rest != '[' || strncmp(rest + 1 + strlen(digits), "]=", 2) != 0 ||
				!value_number(digits, 10, field->elements - 1, &index)))
		return log_err(-EUSAGE, "bad ctx '%s'; give one of %s[0] to %s[%zu]", assignment,
			       field->name, field->name, field->elements - 1);
	*value = (struct context_value){ .field = field,
					 .offset = field->offset + index * field->size };
	return parse_value(field, assignment, value->bytes);
}

int context_set(struct context *context, unsigned int in_use, const char *assignment)
{
	AUTO_FREE char *name = xcheck(strndup(assignment, strcspn(assignment, "[=")));
	size_t before = context->values.count;
	struct text_hint hint = { .word = name };
	AUTO_FREE char *names = NULL;
	int err = 0;

	for (const struct context_field *field = context_fields; !err && field->name; field++) {
		if (!(in_use & 1U << field->context))
			continue;
		if (!strcmp(field->name, name))
			err = add_value(context, field, assignment);
		text_hint_offer(&hint, field->name);
		text_append(&names, ", ", field->name);
	}
	if (context->values.count > before)
		return err;
	if (!names)
		return log_err(-EUSAGE,
			       "'ctx' has no fields for this type of program; leave it out%s",
			       in_use ? ", and give the bytes with ctx_in" : "");
	return log_err(-EUSAGE, "a test run of this program cannot set '%s'; %s %s%s", name,
		       hint.best ? "did you mean" : "it can set", hint.best ?: names,
		       hint.best ? "?" : "");
}

/* For the types that cannot run without a context, or would see what no hook shows. */
static size_t fill_default(enum runnable_context kind, int family, union context_data *data)
{
	switch (kind) {
	case CONTEXT_SK_LOOKUP:
		data->lookup = (struct bpf_sk_lookup){
			.family = AF_INET,
			.protocol = IPPROTO_UDP,
			.remote_ip4 = inet_addr("192.0.2.1"),
			.remote_port = htons(49152),
			.local_ip4 = inet_addr("192.0.2.2"),
			.local_port = 9,
		};
		return sizeof(data->lookup);
	case CONTEXT_NETFILTER:
		/* The kernel's default is the output hook, for which it sets no network header. */
		data->netfilter.hook = NF_INET_PRE_ROUTING;
		data->netfilter.pf = family;
		return sizeof(data->netfilter);
	case CONTEXT_RAW_TRACEPOINT:
		return sizeof(data->args);
	case CONTEXT_SYSCALL:
		/* The kernel copies back what the program wrote. */
		memset(data->bytes, 0, SYSCALL_BYTES);
		return SYSCALL_BYTES;
	default:
		return 0;
	}
}

size_t context_fill(const struct context *context, enum runnable_context kind, int family,
		    union context_data *data)
{
	size_t size = context->file.size;

	/* It is the largest of the contexts that have fields. */
	memset(&data->skb, 0, sizeof(data->skb));
	if (size)
		memcpy(data->bytes, context->file.data, size);
	else
		size = fill_default(kind, family, data);
	vec_for(value, &context->values) {
		if (value->field->context != kind)
			continue;
		memcpy(data->bytes + value->offset, value->bytes, value->field->size);
		size = MAX(size, value->offset + value->field->size);
	}
	return size;
}

void context_clear(struct context *context)
{
	bytes_clear(&context->file);
	vec_free(&context->values);
}
