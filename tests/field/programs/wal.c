// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Inserts rows into the database argv[1], which has a write-ahead log. */
#include <sqlite3.h>
#include <stddef.h>

#define ROWS 3000

int main(int count, char **words)
{
	sqlite3_stmt *insert;
	sqlite3 *db;

	if (count < 2 || sqlite3_open(words[1], &db) ||
	    sqlite3_exec(
		    db, "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; CREATE TABLE t(x)",
		    NULL, NULL, NULL) ||
	    sqlite3_prepare_v2(db, "INSERT INTO t VALUES (randomblob(3000))", -1, &insert, NULL))
		return 1;
	for (int i = 0; i < ROWS; i++) {
		if (sqlite3_step(insert) != SQLITE_DONE || sqlite3_reset(insert))
			return 1;
	}
	return sqlite3_finalize(insert) || sqlite3_close(db);
}
