#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# Prints the path of a bpftool that runs, or fails. Ubuntu's /usr/sbin/bpftool is a wrapper that
# fails without the running kernel's package, but the bpftool of any kernel can write skeletons.
set -eu

newest_first=$(printf '%s\n' "${LINUX_TOOLS:-/usr/lib/linux-tools}"/*/bpftool | sort -rV)
for tool in "$(command -v bpftool)" /usr/sbin/bpftool /sbin/bpftool $newest_first; do
	if "$tool" gen help >/dev/null 2>&1; then
		echo "$tool"
		exit
	fi
done
exit 1
