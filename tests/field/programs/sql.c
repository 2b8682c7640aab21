// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * sql ROUNDS: the same work in SQLite, in memory, so many times. It prints a checksum, and the
 * CPU time of the median round in nanoseconds.
 */
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static const char work[] =
	"create table t(id integer primary key, name text, size integer);"
	"create index by_name on t(name);"
	"with recursive n(i) as (select 1 union all select i + 1 from n where i < 500)"
	" insert into t select i, printf('name %d', i * 7919 % 1009), i / 3 from n;"
	"update t set size = size * 2 where name like '%1%';"
	"select substr(name, 1, 6), count(*), sum(size) from t group by 1 order by 3;"
	"select a.id, upper(b.name) from t a join t b on a.name = b.name where a.id % 5 = 0;"
	"delete from t where id % 3 = 0;"
	"select json_group_array(id) from t where size > 100;"
	"drop table t;";

static int add_row(void *sum, int count, char **values, char **names __attribute__((unused)))
{
	for (int i = 0; i < count; i++) {
		for (const char *c = values[i]; c && *c; c++)
			*(unsigned long *)sum = *(unsigned long *)sum * 31 + *c;
	}
	return 0;
}

static long cpu_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

static int compare_times(const void *a, const void *b)
{
	return (*(const long *)a > *(const long *)b) - (*(const long *)a < *(const long *)b);
}

int main(int argc, char **argv)
{
	static long times[10000];
	long rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
	unsigned long sum = 0;
	sqlite3 *db;

	if (rounds < 1 || rounds > 10000 || sqlite3_open(":memory:", &db))
		return 2;
	for (long i = 0; i < rounds; i++) {
		long start = cpu_ns();

		if (sqlite3_exec(db, work, add_row, &sum, NULL))
			return 1;
		times[i] = cpu_ns() - start;
	}
	qsort(times, rounds, sizeof(*times), compare_times);
	printf("%lu %ld\n", sum, times[rounds / 2]);
	return sqlite3_close(db);
}
