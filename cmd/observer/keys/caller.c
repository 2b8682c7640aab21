// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "observer/keys/namer.h"

static struct stack_frame describe_caller(const struct key_names *names,
					  const struct key_detail *detail)
{
	if (names->in_kernel)
		return stacks_kernel_caller(names->stacks, detail->addresses, CALLER_ADDRESSES);
	return stacks_user_caller(names->stacks, (pid_t)detail->pid, detail->time_ns,
				  &detail->caller);
}

static void name_callers(const struct key_names *names, enum dimension by, struct slices *slices)
{
	key_names_apply(names, by, slices, KEY_AS_SOURCE);
}

const struct key_namer caller_namer = {
	.follows_mappings = true,
	.describe = describe_caller,
	.name = name_callers,
};
