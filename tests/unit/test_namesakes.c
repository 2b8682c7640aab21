// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "base/mem.h"
#include "target/kernel/namesakes.h"
#include "unit.h"

#define FILES 4
#define FUNCTIONS 10

/* The names fall, so that the BTF does not look sorted. */
static char *name_of(int file, int function)
{
	return xasprintf("f%d", 999 - file * FUNCTIONS - function);
}

/* `odd` has its BTF in the first file, and its code in the middle of `odd_file`. */
static bool doubts(const char *odd, int odd_file, const char *asked)
{
	AUTO(ksyms_clear) struct ksyms ksyms = {};
	struct origins_by_name origins = {};
	struct btf *btf = btf__new_empty();
	const struct ksym *symbol;
	bool doubted;

	for (int file = 0; file < FILES; file++) {
		int proto = btf__add_func_proto(btf, btf__add_int(btf, "int", 4, 0));

		if (!file)
			btf__add_func(btf, odd, BTF_FUNC_STATIC, proto);
		for (int i = 0; i < FUNCTIONS; i++) {
			struct ksym added = { 0x1000 * (file + 1) + 16 * i, name_of(file, i) };

			btf__add_func(btf, added.name, BTF_FUNC_STATIC, proto);
			*vec_push(&ksyms) = added;
			if (file == odd_file && i == FUNCTIONS / 2)
				*vec_push(&ksyms) =
					(struct ksym){ added.address + 8, xstrdup(odd) };
		}
	}
	origins_read(btf, &origins);
	symbol = ksyms.items;
	while (strcmp(symbol->name, asked) != 0)
		symbol++;
	doubted = origins_doubt(&origins, &ksyms, symbol);
	origins_clear(&origins);
	btf__free(btf);
	return doubted;
}

TEST(only_the_function_whose_code_lies_in_a_later_file_is_doubted)
{
	assert_true(doubts("read_zero", 2, "read_zero"));
	assert_false(doubts("read_zero", 0, "read_zero"));
	for (int i = 0; i < FILES * FUNCTIONS; i++) {
		AUTO_FREE char *name = name_of(0, i);

		assert_false(doubts("read_zero", 2, name));
	}
}

TEST(a_system_call_may_replace_a_weak_stub)
{
	assert_false(doubts("__arm64_sys_bpf", 2, "__arm64_sys_bpf"));
}

RUN_TESTS(cmocka_unit_test(only_the_function_whose_code_lies_in_a_later_file_is_doubted),
	  cmocka_unit_test(a_system_call_may_replace_a_weak_stub))
