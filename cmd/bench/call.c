// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "bench/call.h"

#include <errno.h>
#include <linux/if_ether.h>
#include <linux/netfilter.h>
#include <sys/param.h>

#include "bench/input/frame.h"
#include "target/prog/prog.h"

/* The kernel's own errno, which libc has no name for. */
#define ENOTSUPP 524

static bool takes_skb(const struct call *call)
{
	return call->runnable->input == INPUT_SKB || call->runnable->input == INPUT_SKB_L3;
}

/* For the output hook the kernel neither takes the Ethernet header off nor checks the family. */
static void prepare_netfilter(struct call *call)
{
	call->misses_hook |= call->context_in.netfilter.pf != frame_family(call->packet);
	if (!call->misses_hook && call->context_in.netfilter.hook == NF_INET_LOCAL_OUT) {
		call->options.data_in = call->packet + ETH_HLEN;
		call->options.data_size_in -= ETH_HLEN;
	}
}

static void prepare_context(struct call *call)
{
	struct bpf_test_run_opts *options = &call->options;
	size_t size = context_fill(call->context, call->runnable->context,
				   frame_family(call->packet), &call->context_in);

	if (call->runnable->context == CONTEXT_NETFILTER)
		prepare_netfilter(call);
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
		options->data_size_in =
			frame_for_hook(call->packet, packet->size, call->runnable->layer);
		call->misses_hook = !options->data_size_in;
	}
	if (copy_out && (takes_skb(call) || call->runnable->input == INPUT_XDP)) {
		options->data_out = call->packet_out;
		options->data_size_out = sizeof(call->packet_out);
	}
	prepare_context(call);
}

int call_run(struct call *call, int prog_fd)
{
	int err = call->misses_hook ? -EINVAL : bpf_prog_test_run_opts(prog_fd, &call->options);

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
	bool bad_input = err == -EINVAL || err == -E2BIG || err == -ERANGE || err == -EAFNOSUPPORT;

	if (err == -ENOTSUPP)
		return log_err(-EOPNOTSUPP,
			       "this kernel cannot test-run %s programs; use a newer one", type);
	if (call->misses_hook)
		return log_err(
			err,
			"no packet would reach this %s program; give packets of its protocol with data_in",
			call->runnable->socket ?: type);
	if (err == -ENODEV)
		return log_err(
			err,
			"the program's namespace has no interface with the context's index; add it in 'setup', as with ip link add eth0 index N type veth");
	if (bad_input && call->context->values.count)
		return log_err(
			err,
			"the kernel refuses a value of 'ctx' for this %s program: %s; see PROGRAM TYPES in bpfprof-prog-bench(8)",
			type, strerror(-err));
	if (bad_input && call->context->file.size)
		return log_err(
			err,
			"the kernel refuses ctx_in (%zu bytes) for this %s program: %s; give its binary context, with only the fields that bpfprof-prog-bench(8) lists",
			call->context->file.size, type, strerror(-err));
	if (bad_input && call->options.data_in)
		return log_err(
			err,
			"the kernel refuses a packet of %u bytes for this %s program: %s; give a whole Ethernet frame",
			call->options.data_size_in, type, strerror(-err));
	return log_err(err, "the test run of this %s program failed: %s%s", type, strerror(-err),
		       bad_input ? "; give its context with ctx_in" : "");
}
