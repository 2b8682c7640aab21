// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/target.h"

#include <fnmatch.h>

struct target *targets_add(struct targets *targets, const struct target_kind *kind,
			   const char *name)
{
	struct target *target = xcalloc(1, sizeof(*target));

	target->kind = kind;
	target->index = targets->count;
	target->name = xstrdup(name);
	*vec_push(targets) = target;
	return target;
}

static void target_free(struct target *target)
{
	if (target->detail_free)
		target->detail_free(target->detail);
	notes_clear(&target->notes);
	free(target->name);
	free(target->error);
	free(target->type);
	free(target->prog);
	free(target->symbol);
	free(target->binary);
	free(target->build_id);
	free(target->source);
	free(target);
}

void targets_clear(struct targets *targets)
{
	vec_for(target, targets)
		target_free(*target);
	vec_free(targets);
}

const char *target_instance_suffix(const struct target *target)
{
	const char *colon = strrchr(target->name, ':');
	const char *number = strrchr(target->name, '#');

	if (target->kind->code != CODE_USER || target->kind->is_span)
		return NULL;
	if (colon && colon > target->name && !strncmp(colon - 1, "::h", 3) &&
	    strlen(colon + 2) == 16 && strspn(colon + 2, "0123456789abcdef") == 16)
		return colon - 1;
	if (number && strchr(number, '/') && !number[1 + strspn(number + 1, "0123456789/")])
		return number;
	for (const char *dot = target->name; (dot = strchr(dot, '.')); dot++) {
		if (!fnmatch(".@(constprop|isra|lto_priv|llvm|specialized).[0-9]*", dot,
			     FNM_EXTMATCH) &&
		    !strstr(target->name, ".part."))
			return dot;
	}
	return NULL;
}

const char *target_verdict(const struct target *target, __s64 ret)
{
	static const char *const xdp[] = { "XDP_ABORTED", "XDP_DROP", "XDP_PASS", "XDP_TX",
					   "XDP_REDIRECT" };
	static const char *const tc[] = { "TC_ACT_UNSPEC", "TC_ACT_OK",	    "TC_ACT_RECLASSIFY",
					  "TC_ACT_SHOT",   "TC_ACT_PIPE",   "TC_ACT_STOLEN",
					  "TC_ACT_QUEUED", "TC_ACT_REPEAT", "TC_ACT_REDIRECT",
					  "TC_ACT_TRAP" };
	static const char *const sk[] = { "SK_DROP", "SK_PASS" };
	static const char *const netfilter[] = { "NF_DROP", "NF_ACCEPT" };
	static const struct {
		const char *type;
		const char *const *names;
		__s64 count;
		__s64 first;
	} verdicts[] = {
		{ "xdp", xdp, ARRAY_SIZE(xdp), 0 },
		{ "sched_cls", tc, ARRAY_SIZE(tc), -1 },
		{ "sched_act", tc, ARRAY_SIZE(tc), -1 },
		{ "sk_skb", sk, ARRAY_SIZE(sk), 0 },
		{ "sk_msg", sk, ARRAY_SIZE(sk), 0 },
		{ "sk_reuseport", sk, ARRAY_SIZE(sk), 0 },
		{ "sk_lookup", sk, ARRAY_SIZE(sk), 0 },
		{ "cgroup_skb", sk, ARRAY_SIZE(sk), 0 },
		{ "netfilter", netfilter, ARRAY_SIZE(netfilter), 0 },
	};

	if (!target->kind->is_program || !target->type)
		return NULL;
	for (size_t i = 0; i < ARRAY_SIZE(verdicts); i++) {
		if (!strcmp(target->verdict_type ?: target->type, verdicts[i].type) &&
		    ret >= verdicts[i].first && ret < verdicts[i].first + verdicts[i].count)
			return verdicts[i].names[ret - verdicts[i].first];
	}
	return NULL;
}
