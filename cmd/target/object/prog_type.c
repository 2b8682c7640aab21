// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/object/prog_type.h"

#include <bpf/btf.h>
#include <errno.h>

#include "base/log.h"
#include "base/mem.h"
#include "base/text.h"

#define ATTACH_NETFILTER ((enum bpf_attach_type)45)

const struct prog_type prog_type_choices[] = {
	{ "xdp", BPF_PROG_TYPE_XDP, BPF_XDP },
	{ "tc", BPF_PROG_TYPE_SCHED_CLS, 0 },
	{ "raw_socket", BPF_PROG_TYPE_SOCKET_FILTER, 0 },
	{ "ip_socket", BPF_PROG_TYPE_SOCKET_FILTER, 0 },
	{ "udp_socket", BPF_PROG_TYPE_SOCKET_FILTER, 0 },
	{ "tcp_socket", BPF_PROG_TYPE_SOCKET_FILTER, 0 },
	{ "cgroup_skb", BPF_PROG_TYPE_CGROUP_SKB, BPF_CGROUP_INET_INGRESS },
	{ "lwt_in", BPF_PROG_TYPE_LWT_IN, 0 },
	{ "lwt_out", BPF_PROG_TYPE_LWT_OUT, 0 },
	{ "lwt_xmit", BPF_PROG_TYPE_LWT_XMIT, 0 },
	{ "flow_dissector", BPF_PROG_TYPE_FLOW_DISSECTOR, BPF_FLOW_DISSECTOR },
	{ "netfilter", PROG_TYPE_NETFILTER, ATTACH_NETFILTER },
	{ "sk_lookup", BPF_PROG_TYPE_SK_LOOKUP, BPF_SK_LOOKUP },
	{ "raw_tp", BPF_PROG_TYPE_RAW_TRACEPOINT, 0 },
	{},
};

/* Older loaders take these, and so do versions of libbpf after 1.1. */
static const struct prog_type section_prefixes[] = {
	{ "xdp", BPF_PROG_TYPE_XDP, BPF_XDP },
	{ "tc/", BPF_PROG_TYPE_SCHED_CLS, 0 },
	{ "tc_", BPF_PROG_TYPE_SCHED_CLS, 0 },
	{ "tcx/", BPF_PROG_TYPE_SCHED_CLS, 0 },
	{ "netkit/", BPF_PROG_TYPE_SCHED_CLS, 0 },
	{ "classifier", BPF_PROG_TYPE_SCHED_CLS, 0 },
	{ "action", BPF_PROG_TYPE_SCHED_ACT, 0 },
	{ "socket", BPF_PROG_TYPE_SOCKET_FILTER, 0 },
	{ "netfilter", PROG_TYPE_NETFILTER, ATTACH_NETFILTER },
};

static const struct prog_type contexts[] = {
	{ "__sk_buff", BPF_PROG_TYPE_SCHED_CLS, 0 },
	{ "xdp_md", BPF_PROG_TYPE_XDP, BPF_XDP },
	{ "bpf_nf_ctx", PROG_TYPE_NETFILTER, ATTACH_NETFILTER },
	{ "bpf_sk_lookup", BPF_PROG_TYPE_SK_LOOKUP, BPF_SK_LOOKUP },
	{ "bpf_raw_tracepoint_args", BPF_PROG_TYPE_RAW_TRACEPOINT, 0 },
};

int prog_type_parse(const char *word, struct prog_type *type)
{
	struct text_hint hint = { .word = word };
	AUTO_FREE char *names = NULL;
	const char *name;

	for (const struct prog_type *choice = prog_type_choices; choice->name; choice++) {
		*type = *choice;
		if (!strcmp(choice->name, word))
			return 0;
		text_hint_offer(&hint, choice->name);
		text_append(&names, ", ", choice->name);
	}
	*type = (struct prog_type){ .name = word };
	if (!libbpf_prog_type_by_name(word, &type->type, &type->attach_type))
		return 0;
	for (type->type = 1; (name = libbpf_bpf_prog_type_str(type->type)); type->type++) {
		if (!strcmp(name, word))
			return 0;
	}
	if (hint.best)
		return log_err(-EUSAGE, "unknown type '%s'; did you mean '%s'?", word, hint.best);
	return log_err(-EUSAGE, "unknown type '%s'; give a section that libbpf knows, or one of %s",
		       word, names);
}

bool prog_type_of_section(const struct bpf_program *program, struct prog_type *type)
{
	const char *section = bpf_program__section_name(program);

	*type = (struct prog_type){ .name = section };
	if (!libbpf_prog_type_by_name(section, &type->type, &type->attach_type))
		return true;
	for (size_t i = 0; i < ARRAY_SIZE(section_prefixes); i++) {
		*type = section_prefixes[i];
		if (!strncmp(section, type->name, strlen(type->name)))
			return true;
	}
	return false;
}

static const struct btf_type *resolve(const struct btf *btf, __u32 id)
{
	int resolved = btf__resolve_type(btf, id);

	return btf__type_by_id(btf, resolved < 0 ? 0 : resolved);
}

/* The name of the structure that the function's first parameter points to, or "". */
static const char *context_name(const struct btf *btf, const char *function)
{
	int id = btf__find_by_name_kind(btf, function, BTF_KIND_FUNC);
	const struct btf_type *type = resolve(btf, id < 0 ? 0 : btf__type_by_id(btf, id)->type);

	if (!btf_is_func_proto(type) || !btf_vlen(type))
		return "";
	type = resolve(btf, btf_params(type)->type);
	if (!btf_is_ptr(type))
		return "";
	return btf__name_by_offset(btf, resolve(btf, type->type)->name_off) ?: "";
}

struct prog_type prog_type_guess(const struct bpf_program *program, const struct btf *btf)
{
	/* Most sections with free names are for tc(8), which is told the section to load. */
	const char *context = btf ? context_name(btf, bpf_program__name(program)) : "__sk_buff";

	for (size_t i = 0; i < ARRAY_SIZE(contexts); i++) {
		if (!strcmp(contexts[i].name, context))
			return contexts[i];
	}
	return (struct prog_type){};
}
