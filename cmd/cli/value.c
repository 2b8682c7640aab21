// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "cli/value.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/mem.h"

#define DIGITS "0123456789"
#define TAG_DIGITS 16
/* Over a century, and far from overflowing when added to a clock. */
#define TIME_MAX_NS 4e18

bool value_number(const char *text, int base, __u64 max, __u64 *number)
{
	char *end;

	if (!isdigit((unsigned char)*text))
		return false;
	errno = 0;
	*number = strtoull(text, &end, base);
	return !errno && !*end && *number <= max;
}

/* Digits and one point, without the signs, exponents and words that strtod() also takes. */
static const char *read_decimal(const char *text, double *number)
{
	size_t whole = strspn(text, DIGITS);
	size_t fraction = text[whole] == '.' ? strspn(text + whole + 1, DIGITS) : 0;
	size_t length = whole + (fraction ? fraction + 1 : 0);
	AUTO_FREE char *digits = xcheck(strndup(text, length));

	*number = strtod(digits, NULL);
	return length ? text + length : NULL;
}

bool value_time(const char *text, __u64 bare_unit_ns, __u64 *ns)
{
	const struct {
		const char *name;
		__u64 ns;
	} units[] = {
		{ "", bare_unit_ns },	{ "ns", 1 },
		{ "us", NS_PER_US },	{ "µs", NS_PER_US },
		{ "ms", NS_PER_MS },	{ "s", NS_PER_S },
		{ "m", 60 * NS_PER_S }, { "h", 3600 * NS_PER_S },
	};
	double number;
	const char *unit = read_decimal(text, &number);

	for (size_t i = 0; unit && i < ARRAY_SIZE(units); i++) {
		double product = round(number * (double)units[i].ns);

		if (!strcmp(unit, units[i].name) && product <= TIME_MAX_NS) {
			*ns = (__u64)product;
			return true;
		}
	}
	return false;
}

bool value_percent(const char *text, double *fraction)
{
	const char *rest = read_decimal(text, fraction);

	*fraction /= 100;
	return rest && !strcmp(rest, "%") && isfinite(*fraction);
}

bool value_tag(const char *text, char tag[static 17])
{
	if (strspn(text, DIGITS "abcdefABCDEF") != TAG_DIGITS || text[TAG_DIGITS])
		return false;
	for (size_t i = 0; i <= TAG_DIGITS; i++)
		tag[i] = (char)tolower((unsigned char)text[i]);
	return true;
}
