// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/object/globals.h"

#include <bpf/btf.h>
#include <errno.h>

#include "base/text.h"
#include "target/object/typed_value.h"

#define NAMES_SHOWN 12

void variables_clear(struct variables *variables)
{
	vec_free(variables);
}

static unsigned char *data_of(struct bpf_map *map, size_t *size)
{
	*size = 0;
	return (unsigned char *)bpf_map__initial_value(map, size);
}

struct variables variables_of(const struct bpf_object *bpf)
{
	const struct btf *btf = bpf_object__btf(bpf);
	struct variables variables = {};

	for (__u32 id = 1; btf && id < btf__type_cnt(btf); id++) {
		const struct btf_type *section = btf__type_by_id(btf, id);
		const char *name = btf__name_by_offset(btf, section->name_off);
		struct bpf_map *map = btf_is_datasec(section) && name
					      ? bpf_object__find_map_by_name(bpf, name)
					      : NULL;
		size_t size = 0;

		if (!map || !bpf_map__is_internal(map) || !data_of(map, &size))
			continue;
		for (__u32 i = 0; i < btf_vlen(section); i++) {
			struct btf_var_secinfo place = btf_var_secinfos(section)[i];
			const struct btf_type *var = btf__type_by_id(btf, place.type);

			/* libbpf fills in the externs, which are the kernel's configuration. */
			if (var && btf_is_var(var) && strcmp(name, ".kconfig") != 0 &&
			    (size_t)place.offset + place.size <= size)
				*vec_push(&variables) =
					(struct variable){ btf__name_by_offset(btf, var->name_off)
								   ?: "",
							   name, map, place, var->type };
		}
	}
	return variables;
}

const unsigned char *variable_initial_value(const struct variable *variable)
{
	return data_of(variable->map, &(size_t){ 0 }) + variable->place.offset;
}

void settings_put(struct settings *settings, const struct variable *variable, const void *bytes)
{
	size_t size = variable->place.size;

	*vec_push(settings) = (struct setting){ xstrdup(variable->section), variable->place.offset,
						0, 8 * size, xmemdup(bytes, size) };
}

/* A static variable in a function is called "function.name", so the longest name wins. */
static const struct variable *find_variable(const struct variables *variables, const char *text)
{
	const struct variable *best = NULL;

	vec_for(variable, variables) {
		size_t length = strlen(variable->name);

		if (!strncmp(text, variable->name, length) && strchr(".[=", text[length]) &&
		    (!best || length > strlen(best->name)))
			best = variable;
	}
	return best;
}

int settings_add(struct settings *settings, const struct bpf_object *bpf, const char *path,
		 const char *assignment)
{
	AUTO(variables_clear) struct variables variables = variables_of(bpf);
	const struct variable *variable = find_variable(&variables, assignment);
	struct typed_value value;
	AUTO_FREE char *wrong = NULL;

	if (!variable)
		return -ENOENT;
	wrong = typed_value_parse(bpf_object__btf(bpf), variable->type, variable->place.size,
				  assignment, strlen(variable->name), &value);
	if (wrong)
		return log_err(-EUSAGE, "cannot set %s in %s: %s", assignment, path, wrong);
	*vec_push(settings) = (struct setting){ xstrdup(variable->section), variable->place.offset,
						value.first_bit, value.bits, value.bytes };
	return 0;
}

int settings_reject(const struct bpf_object *bpf, const char *path, const char *assignment)
{
	AUTO(variables_clear) struct variables variables = variables_of(bpf);
	AUTO_FREE char *name = xcheck(strndup(assignment, strcspn(assignment, ".[=")));
	struct text_hint hint = { .word = name };
	AUTO_FREE char *names = NULL;

	vec_for(variable, &variables) {
		text_hint_offer(&hint, variable->name);
		if (variable - variables.items <= NAMES_SHOWN)
			text_append(&names, ", ",
				    variable - variables.items < NAMES_SHOWN ? variable->name
									     : "...");
	}
	if (!bpf_object__btf(bpf))
		return log_err(-EUSAGE, "%s has no BTF, which 'set' needs; build it with -g", path);
	return log_err(-EUSAGE, "%s has no global variable '%s'; %s %s%s", path, name,
		       hint.best ? "did you mean" : "it has", hint.best ?: names ?: "none",
		       hint.best ? "?" : "");
}

void settings_apply(const struct settings *settings, struct bpf_object *bpf)
{
	vec_for(setting, settings) {
		size_t size;
		unsigned char *data =
			data_of(bpf_object__find_map_by_name(bpf, setting->section), &size) +
			setting->variable;
		size_t whole = setting->first_bit ? 0 : setting->bits / 8;

		memcpy(data, setting->value, whole);
		for (size_t i = 8 * whole, at = setting->first_bit + i; i < setting->bits;
		     i++, at++) {
			unsigned int bit = setting->value[i / 8] >> i % 8 & 1;

			data[at / 8] = (data[at / 8] & ~(1U << at % 8)) | bit << at % 8;
		}
	}
}

static bool was_set(const struct settings *settings, const struct variable *variable)
{
	vec_for(setting, settings) {
		if (setting->variable == variable->place.offset &&
		    !strcmp(setting->section, variable->section))
			return true;
	}
	return false;
}

static bool is_zero(const struct variable *variable)
{
	const unsigned char *data = variable_initial_value(variable);

	for (size_t i = 0; i < variable->place.size; i++) {
		if (data[i])
			return false;
	}
	return true;
}

static bool is_read(const struct bpf_object *loaded, const struct variable *variable)
{
	int fd = bpf_map__fd(variable->map);
	struct bpf_program *program;

	bpf_object__for_each_program(program, loaded)
	{
		const struct bpf_insn *insns = bpf_program__insns(program);
		size_t count = bpf_program__fd(program) >= 0 ? bpf_program__insn_cnt(program) : 0;

		for (size_t i = 0; i + 1 < count; i++) {
			if (insns[i].code == (BPF_LD | BPF_IMM | BPF_DW) &&
			    insns[i].src_reg == BPF_PSEUDO_MAP_VALUE && insns[i].imm == fd &&
			    insns[i + 1].imm - variable->place.offset < variable->place.size)
				return true;
		}
	}
	return false;
}

void settings_note_zeros(const struct settings *settings, const struct bpf_object *loaded,
			 struct notes *notes)
{
	AUTO(variables_clear) struct variables variables = variables_of(loaded);
	AUTO_FREE char *names = NULL;
	size_t count = 0;

	vec_for(variable, &variables) {
		if (count <= NAMES_SHOWN && bpf_map__map_flags(variable->map) & BPF_F_RDONLY_PROG &&
		    type_is_volatile(bpf_object__btf(loaded), variable->type) &&
		    is_zero(variable) && !was_set(settings, variable) && is_read(loaded, variable))
			text_append(&names, ", ", count++ < NAMES_SHOWN ? variable->name : "...");
	}
	if (names)
		notes_add(
			notes, NOTE_ZERO_CONSTANTS,
			"constants that its loader may fill in are all zero, which can switch features off: %s; give them with 'set NAME=VALUE'",
			names);
}

void settings_clear(struct settings *settings)
{
	vec_for(setting, settings) {
		free(setting->section);
		free(setting->value);
	}
	vec_free(settings);
}
