// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Symbols from Go's function table, named as the linker names them in a symbol table.
 *
 * Go has two calling conventions. Compiled code passes arguments in registers. Most assembly, and
 * the stubs that call C, pass them on the stack, which Go calls ABI0. A function that is called
 * both ways also has a wrapper of the same name, and the linker adds ".abi0" to the ABI0 one.
 */
#include "target/elf/go_table.h"
#include "target/elf/symbols.h"

static int compare_names(const void *a, const void *b)
{
	const struct go_function *left = a;
	const struct go_function *right = b;

	return strcmp(left->name, right->name) ?: COMPARE(left->address, right->address);
}

/* The other function of the same name, or NULL. `functions` is in order of names. */
static const struct go_function *twin_of(const struct go_functions *functions,
					 const struct go_function *function)
{
	/* Instances of a generic function can share a name, and are never called from assembly. */
	if (strchr(function->name, '['))
		return NULL;
	if (function > functions->items && !strcmp(function[-1].name, function->name))
		return function - 1;
	if (function + 1 < functions->items + functions->count &&
	    !strcmp(function[1].name, function->name))
		return function + 1;
	return NULL;
}

static bool starts_with(const char *text, const char *start)
{
	return !strncmp(text, start, strlen(start));
}

/* Whether the runtime's own assembly has argument maps, which older toolchains leave out. */
static bool runtime_has_argument_maps(const struct go_functions *functions)
{
	vec_for(function, functions) {
		if (!strcmp(function->name, "runtime.goexit"))
			return function->has_argument_map;
	}
	return true;
}

/* Assembly gets an argument map only if it is ABI0 and Go code declares it. */
static bool is_abi0_assembly(const struct go_function *function, bool runtime_has_maps)
{
	/* The assembly of those older runtimes that is not ABI0, or that Go does not declare. */
	static const char *const others[] = {
		"cmpstring", "debugCallV2",	    "duff",   "gcWriteBarrier", "mcall", "mem",
		"panic",     "sigprofNonGoWrapper", "strhash"
	};

	if (function->has_argument_map || runtime_has_maps ||
	    !starts_with(function->name, "runtime."))
		return function->has_argument_map;
	for (size_t i = 0; i < ARRAY_SIZE(others); i++) {
		if (starts_with(function->name + strlen("runtime."), others[i]))
			return false;
	}
	return true;
}

/* The table does not say, so this goes by what the toolchain does for each kind of function. */
static bool is_abi0(const struct go_function *function, const struct go_function *twin,
		    bool runtime_has_maps)
{
	if (function->assembly)
		return is_abi0_assembly(function, runtime_has_maps);
	if (strstr(function->name, "._Cfunc_") || strstr(function->name, "._C2func_"))
		return !twin || function < twin;
	if (!twin)
		return false;
	/* A wrapper has the other convention, and comes after the compiled code that it wraps. */
	return twin->assembly ? !is_abi0_assembly(twin, runtime_has_maps) : twin < function;
}

/* The symbol table has a full stop for each middle dot. */
static char *linker_name(const char *name, bool abi0)
{
	char *text = xasprintf("%s%s", name, abi0 ? ".abi0" : "");

	for (char *dot = text; (dot = strstr(dot, "\xc2\xb7"));) {
		*dot = '.';
		memmove(dot + 1, dot + 2, strlen(dot + 2) + 1);
	}
	return text;
}

/* On x86-64 only compiled code keeps the goroutine in a register. C code never does. */
static bool can_have_goroutine(const struct image *image, const struct go_function *function)
{
	return function->size && !(image->is_x86 && function->assembly);
}

static void add_functions(const struct image *image, struct symbols *symbols,
			  struct go_functions *functions)
{
	bool runtime_has_maps = runtime_has_argument_maps(functions);

	vec_sort(functions, compare_names);
	vec_for(function, functions) {
		bool abi0 = is_abi0(function, twin_of(functions, function), runtime_has_maps);
		AUTO_FREE char *name = linker_name(function->name, abi0);
		struct symbol *symbol =
			symbols_add(symbols, image, name, function->address, function->size);

		if (!symbol)
			continue;
		symbol->stem_length = strlen(name) - (abi0 ? strlen(".abi0") : 0);
		symbol->is_go_assembly = function->assembly;
		symbol->goroutine = can_have_goroutine(image, function) && !(image->is_x86 && abi0);
	}
}

/* Sets `goroutine` in the symbols that ELF tables gave the function. Those show ABI0 by name. */
static void mark_symbols(const struct image *image, struct symbols *symbols,
			 const struct go_function *function)
{
	const struct symbol *first = symbols_at(symbols, function->address);

	for (size_t i = first ? (size_t)(first - symbols->items) : symbols->count;
	     i < symbols->count && symbols->items[i].address == function->address; i++) {
		struct symbol *symbol = &symbols->items[i];

		symbol->is_go_assembly = function->assembly;
		symbol->goroutine = can_have_goroutine(image, function) &&
				    !(image->is_x86 && strstr(symbol->name, ".abi0"));
	}
}

void symbols_read_go(struct image *image, struct symbols *symbols)
{
	struct go_functions functions = { 0 };

	if (!go_table_read(image, &functions))
		return;
	vec_for(function, &functions)
		mark_symbols(image, symbols, function);
	if (symbols->stripped)
		add_functions(image, symbols, &functions);
	symbols->stripped = false;
	vec_free(&functions);
}
