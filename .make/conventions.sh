#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# conventions.sh FILE... checks what no linter knows: each file names its licence, a folder of
# cmd/ includes only those of a lower rank, and nothing branches on the kind of a target.
set -eu

awk '
BEGIN {
	split("base:1 host:2 perf:3 cli:4 target:5 result:6 method:7 format:7 engine:8 diff:8" \
		" observer:9 bench:9 top:9 serve:9 selftest:10", layers, " ")
	for (i in layers) {
		split(layers[i], pair, ":")
		rank[pair[1]] = pair[2]
	}
	for (i = 1; i < ARGC; i++)
		unlicensed[ARGV[i]] = 1
}

FNR == 1 {
	depth = split(FILENAME, path, "/")
	folder = (depth > 2 && path[1] == "cmd") ? path[2] : ""
	if (folder && !(folder in rank)) {
		printf "%s: cmd/%s has no rank in conventions.sh\n", FILENAME, folder
		failed = 1
	}
}

FNR <= 3 && /SPDX-License-Identifier: / {
	delete unlicensed[FILENAME]
}

folder && /^#include "[a-z]+\// {
	split($2, included, /["\/]/)
	other = included[2]
	if (other != folder && !(other in rank && rank[other] < rank[folder])) {
		printf "%s:%d: cmd/%s must not depend on cmd/%s\n", FILENAME, FNR, folder, other
		failed = 1
	}
}

# The folders in which kinds of target are defined may compare them. Other code asks for properties.
FILENAME ~ /^cmd\// && FILENAME !~ /^cmd\/(target\/|uprobe_list\.c)/ &&
/[=!]= &[a-z_]+_kind([^a-z_]|$)|strcmp\(.*kind->name,/ {
	printf "%s:%d: do not branch on the kind of target; add a property to struct target_kind\n",
		FILENAME, FNR
	failed = 1
}

END {
	for (name in unlicensed) {
		printf "%s: no SPDX-License-Identifier in the first three lines\n", name
		failed = 1
	}
	exit failed
}' "$@" >&2
