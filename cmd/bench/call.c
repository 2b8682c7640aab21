// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "bench/call.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/if_ether.h>
#include <sys/param.h>

#include "target/prog/prog.h"

/* The kernel's own errno, which libc has no name for. */
#define ENOTSUPP 524
#define RAW_TRACEPOINT_BYTES (12 * sizeof(__u64))
#define SYSCALL_BYTES 4096

static bool takes_skb(const struct call *call)
{
	return call->runnable->input == INPUT_SKB || call->runnable->input == INPUT_SKB_L3;
}

/* For the types that cannot run without one. Returns its size. */
static size_t default_context(struct call *call)
{
	switch (call->runnable->type) {
	case BPF_PROG_TYPE_SK_LOOKUP:
		call->context_in.lookup = (struct bpf_sk_lookup){
			.family = AF_INET,
			.protocol = IPPROTO_UDP,
			.remote_ip4 = inet_addr("192.0.2.1"),
			.remote_port = htons(49152),
			.local_ip4 = inet_addr("192.0.2.2"),
			.local_port = 9,
		};
		return sizeof(struct bpf_sk_lookup);
	case BPF_PROG_TYPE_RAW_TRACEPOINT:
		return RAW_TRACEPOINT_BYTES;
	case BPF_PROG_TYPE_SYSCALL:
		/* The kernel copies back what the program wrote. */
		memset(call->context_in.bytes, 0, SYSCALL_BYTES);
		return SYSCALL_BYTES;
	default:
		return 0;
	}
}

static void prepare_context(struct call *call)
{
	struct bpf_test_run_opts *options = &call->options;
	size_t size = call->context->size;

	if (size)
		memcpy(call->context_in.bytes, call->context->data, size);
	else
		size = default_context(call);
	/* It must equal the packet's length, which one file cannot give for a whole capture. */
	if (size && call->runnable->input == INPUT_XDP) {
		call->context_in.xdp.data_end = options->data_size_in;
		size = MAX(size, sizeof(struct xdp_md));
	}
	options->ctx_in = size ? &call->context_in : NULL;
	options->ctx_size_in = size;
	if (takes_skb(call)) {
		options->ctx_out = &call->context_out;
		options->ctx_size_out = sizeof(call->context_out);
	}
}

void call_prepare(struct call *call, size_t input, __u32 repeat, bool copy_out)
{
	struct bpf_test_run_opts *options = &call->options;

	memset(options, 0, sizeof(*options));
	options->sz = sizeof(*options);
	options->repeat = call->runnable->repeats ? (int)repeat : 0;
	if (call->runnable->input != INPUT_CONTEXT) {
		const struct packet *packet = &call->packets->list.items[input];

		packets_copy(call->packets, packet, call->packet);
		options->data_in = call->packet;
		options->data_size_in = packet->size;
	}
	if (copy_out && (takes_skb(call) || call->runnable->input == INPUT_XDP)) {
		options->data_out = call->packet_out;
		options->data_size_out = sizeof(call->packet_out);
	}
	prepare_context(call);
}

int call_run(struct call *call, int prog_fd)
{
	int err = bpf_prog_test_run_opts(prog_fd, &call->options);

	/* The program ran, and made the packet longer than the room for it. */
	return err == -ENOSPC && call->options.data_out ? 0 : err;
}

static bool changed_skb(const struct __sk_buff *in, const struct __sk_buff *out)
{
	return in->mark != out->mark || in->priority != out->priority ||
	       in->tstamp != out->tstamp || memcmp(in->cb, out->cb, sizeof(in->cb)) != 0;
}

bool call_changed_input(const struct call *call)
{
	const struct bpf_test_run_opts *options = &call->options;
	size_t from = call->runnable->input == INPUT_SKB_L3 ? ETH_HLEN : 0;

	if (!options->data_out)
		return false;
	return options->data_size_out != options->data_size_in ||
	       memcmp(call->packet + from, call->packet_out + from, options->data_size_in - from) !=
		       0 ||
	       (takes_skb(call) && changed_skb(&call->context_in.skb, &call->context_out.skb));
}

/* FNV-1a. */
static __u64 hash_more(__u64 hash, const void *data, size_t size)
{
	for (size_t i = 0; i < size; i++)
		hash = (hash ^ ((const unsigned char *)data)[i]) * 0x100000001b3ULL;
	return hash;
}

__u64 call_outcome(const struct call *call)
{
	const struct bpf_test_run_opts *options = &call->options;
	const struct __sk_buff *skb = &call->context_out.skb;
	__u64 hash = hash_more(0xcbf29ce484222325ULL, &options->retval, sizeof(options->retval));

	if (options->data_out)
		hash = hash_more(hash, call->packet_out,
				 MIN(options->data_size_out, sizeof(call->packet_out)));
	if (takes_skb(call)) {
		__u64 fields[] = { skb->mark, skb->priority, skb->tstamp };

		hash = hash_more(hash_more(hash, fields, sizeof(fields)), skb->cb, sizeof(skb->cb));
	}
	return hash;
}

int call_explain(const struct call *call, int err)
{
	const char *type = prog_type_name(call->runnable->type);
	bool bad_input = err == -EINVAL || err == -E2BIG || err == -ENODEV || err == -ERANGE ||
			 err == -EAFNOSUPPORT;

	if (err == -ENOTSUPP)
		return log_err(-EOPNOTSUPP,
			       "this kernel cannot test-run %s programs; use a newer one", type);
	if (bad_input && call->context->size)
		return log_err(
			err,
			"the kernel refuses ctx_in (%zu bytes) for this %s program: %s; give its binary context, with only the fields that bpfprof-prog-bench(8) lists",
			call->context->size, type, strerror(-err));
	if (bad_input && call->options.data_in)
		return log_err(
			err,
			"the kernel refuses a packet of %u bytes for this %s program: %s; give a whole Ethernet frame",
			call->options.data_size_in, type, strerror(-err));
	return log_err(err, "the test run of this %s program failed: %s%s", type, strerror(-err),
		       bad_input ? "; give its context with ctx_in" : "");
}
