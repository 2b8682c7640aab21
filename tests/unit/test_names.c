// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <stdio.h>
#include <string.h>

#include "target/elf/demangler.h"
#include "target/elf/generics.h"
#include "target/func/libraries.h"
#include "target/func/python.h"
#include "unit.h"

static void check(const char *name, bool parameters, const char *expected)
{
	char text[DEMANGLED_MAX];

	assert_true(demangle_name(name, parameters, text));
	assert_string_equal(text, expected);
}

TEST(demangles_cpp_and_rust)
{
	check("_ZN2ns1fEPKc", true, "ns::f(char const*)");
	check("_ZN2ns1fEPKc", false, "ns::f");
	check("_Z1fi.isra.0", true, "f(int) [clone .isra.0]");
	check("_ZN3app5parse17h0123456789abcdefE", true, "app::parse");
	check("_RNvCs1234_3app5parse", true, "app::parse");
}

/* Each parameter's type is the one before it twice over, which makes 2^30 in all. */
TEST(gives_up_on_a_name_that_explodes)
{
	static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTU";
	char name[1024] = "_Z1f1AIiiE";
	char text[DEMANGLED_MAX];

	for (const char *digit = digits; *digit; digit++) {
		size_t length = strlen(name);

		if (digit == digits + 3)
			assert_true(demangle_name(name, true, text));
		snprintf(name + length, sizeof(name) - length, "S_IS%c_S%c_E", *digit, *digit);
	}
	assert_false(demangle_name(name, true, text));
	assert_false(demangle_name("_Z", true, text));
}

TEST(libraries_have_short_names)
{
	assert_true(library_has_name("/lib/libc.so.6", "libc"));
	assert_true(library_has_name("/lib/libc-2.31.so", "libc"));
	assert_true(library_has_name("libssl.so.1.1", "libssl.so.1"));
	assert_true(library_has_name("libglib-2.0.so.0", "libglib-2.0"));
	assert_false(library_has_name("libssl.so.10", "libssl.so.1"));
	assert_false(library_has_name("/lib/libcap.so.2", "libc"));
	assert_false(library_has_name("/lib/libcap-ng.so.0", "libcap"));
	assert_false(library_has_name("/libc.so/libm.so.6", "libc"));
	assert_false(library_has_name("/lib/libc.a", "libc"));
}

TEST(python_modules_have_short_names)
{
	assert_true(python_module_has_name("/x/_json.cpython-311-x86_64-linux-gnu.so", "_json"));
	assert_true(python_module_has_name("_rust.abi3.so", "_rust"));
	assert_false(python_module_has_name("_json.cpython-311-x86_64-linux-gnu.so", "_js"));
	assert_false(python_module_has_name("libpython3.11.so.1.0", "libpython3"));
}

TEST(type_arguments_come_off)
{
	static const struct {
		const char *name;
		const char *plain;
		bool is_go;
	} cases[] = {
		{ "main.Sum[go.shape.[]map[int]string]", "main.Sum", true },
		{ "main.(*List[go.shape.int]).Push.func1", "main.(*List).Push.func1", true },
		{ "type:.eq.[2]string", NULL, true },
		{ "ns::Box<std::pair<int, int> >::get<((1)>(2))>", "ns::Box::get", false },
		{ "ns::Box<int>::operator<", "ns::Box::operator<", false },
		{ "ns::Box<int>::operator->", "ns::Box::operator->", false },
		{ "ns::operator<< <int>", "ns::operator<<", false },
		{ "ns::operator<<=<int>", "ns::operator<<=", false },
		{ "ns::operator><int>", "ns::operator>", false },
		{ "ns::F::operator()<int>", "ns::F::operator()", false },
		{ "ns::operator<", NULL, false },
		{ "tr::total::<fn(u8) -> i32>", "tr::total", false },
		{ "<tr::Acc<i32>>::add", "tr::Acc::add", false },
		{ "<tr::Acc<T> as core::fmt::Debug>::fmt", "<tr::Acc as core::fmt::Debug>::fmt",
		  false },
		{ "core::str::<impl str>::trim", NULL, false },
		{ "f<int", NULL, false },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO_FREE char *plain = generics_plain_name(cases[i].name, cases[i].is_go);

		assert_string_equal(plain ?: "none", cases[i].plain ?: "none");
	}
}

RUN_TESTS(cmocka_unit_test(demangles_cpp_and_rust),
	  cmocka_unit_test(gives_up_on_a_name_that_explodes),
	  cmocka_unit_test(libraries_have_short_names),
	  cmocka_unit_test(python_modules_have_short_names),
	  cmocka_unit_test(type_arguments_come_off))
