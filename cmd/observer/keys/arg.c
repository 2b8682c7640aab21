// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/call_settings.h"
#include "observer/keys/namer.h"

static struct stack_frame describe_text(const struct key_names *names,
					const struct key_detail *detail)
{
	struct arg_settings settings = arg_settings_of(&names->config->args);
	struct call_args args = { .values = { detail->length }, .valid = 1 };
	AUTO_FREE char *text = NULL;

	memcpy(args.text, detail->text, sizeof(args.text));
	text = arg_value_of(&settings, &args, 0).text;
	return (struct stack_frame){ .name = names_intern(&names->stacks->files.names, text) };
}

static void name_values(const struct key_names *names, enum dimension by, struct slices *slices)
{
	enum arg_type type = names->config->args.items->type;

	if (type == ARG_STR) {
		key_names_apply(names, by, slices, KEY_AS_NAME);
		return;
	}
	slices->form = type == ARG_PTR	 ? KEY_AS_NAME
		       : type == ARG_U64 ? KEY_AS_UNSIGNED
					 : KEY_AS_NUMBER;
	vec_for(slice, slices) {
		free(slice->name);
		slice->name = xasprintf(type == ARG_PTR	  ? "0x%llx"
					: type == ARG_U64 ? "%llu"
							  : "%lld",
					slice->key);
	}
}

const struct key_namer arg_namer = { .describe = describe_text, .name = name_values };
