#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# deps.sh [GOAL...] installs the packages of deps.txt that these goals of the Makefile need.
set -eu

here=$(dirname "$0")
table=$here/deps.txt

groups_for() {
	case $1 in
	demo) echo build optional ;;
	demo-guest) echo build optional static guest ;;
	static) echo build optional static ;;
	image) echo build optional static image ;;
	test | e2e | unit | shell) echo build optional man static guest test ;;
	test-*) echo build optional man static guest test image ;;
	ci) echo build optional man static guest test image field fuzz lint ;;
	fuzz*) echo build optional fuzz ;;
	field) echo build optional static guest test field ;;
	bench) echo build optional static guest test field bench ;;
	lint | format) echo build optional man guest test field lint ;;
	deb) echo build optional man deb ;;
	*) echo build optional man ;;
	esac
}

# packages COLUMN prints the packages of $groups.
packages() {
	cross=aarch64-linux-gnu
	[ "$(uname -m)" != aarch64 ] || cross=x86-64-linux-gnu
	awk -v groups=" $groups " -v column="$1" -v cross="$cross" '
		NF && index(groups, " " $1 " ") && $column != "-" {
			sub(/CROSS/, cross, $column)
			print $column
		}' "$table"
}

as_root() {
	if [ "$(id -u)" = 0 ]; then
		"$@"
	elif command -v sudo >/dev/null; then
		sudo "$@"
	else
		echo "run this as root, then try again: $*" >&2
		exit 1
	fi
}

# Older releases of Ubuntu have bpftool only in a package for each kernel. The running kernel often
# has none, and any will do.
bpftool_package() {
	if LC_ALL=C apt-cache policy bpftool | grep -q 'Candidate: [0-9]'; then
		echo bpftool
	else
		echo linux-tools-generic
	fi
}

with_apt() {
	set --
	for name in $(packages 2); do
		if [ "$name" = bpftool ] && "$here/bpftool.sh" >/dev/null; then
			continue
		fi
		[ "$(dpkg-query -W -f '${db:Status-Status}\n' "$name" 2>/dev/null | grep -cx installed)" != 0 ] ||
			set -- "$@" "$name"
	done
	[ $# != 0 ] || return 0
	# One broken source must not stop packages that come from another.
	as_root apt-get -qq update || echo "going on with the package lists as they are" >&2
	for name; do
		shift
		[ "$name" != bpftool ] || name=$(bpftool_package)
		set -- "$@" "$name"
	done
	echo "installing $*"
	as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o Dpkg::Use-Pty=0 \
		-o DPkg::Lock::Timeout=300 install --no-install-recommends "$@"
}

with_dnf() {
	case " $groups " in *" static "*)
		echo "static builds and guests need Debian: test with 'make test MACHINES=host'" >&2 ;;
	esac
	set --
	for name in $(packages 3); do
		rpm -q --quiet --whatprovides "$name" || set -- "$@" "$name"
	done
	[ $# = 0 ] || as_root dnf -y install "$@"
}

groups=
for goal in "${@:-all}"; do
	groups="$groups $(groups_for "$goal")"
done

# Fedora can have apt as well, so dnf comes first.
if [ ! -e /etc/debian_version ] && command -v dnf >/dev/null; then
	with_dnf
elif command -v apt-get >/dev/null; then
	with_apt
else
	echo "Neither apt nor dnf is here. Install what Debian packages under these names:"
	packages 2 | sed 's/^/  /'
fi
