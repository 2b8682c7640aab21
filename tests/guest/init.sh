#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# Process 1 of a guest. MODE, from the kernel command line, is "shell" or a mode of the agent.

export PATH=/usr/bin:/fixtures FIXTURES=/fixtures HOME=/root

busybox mount -t proc proc /proc
busybox --install -s /usr/bin
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mkdir -p /dev/pts /dev/shm /etc
mount -t devpts devpts /dev/pts
mount -t tracefs tracefs /sys/kernel/tracing
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount -t tmpfs tmpfs /tmp
mount -t bpf bpf /sys/fs/bpf
chmod 755 /
chmod 1777 /tmp /dev/shm
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
printf 'root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n' >/etc/passwd
printf 'root:x:0:\nnogroup:x:65534:\n' >/etc/group
echo '127.0.0.1 localhost' >/etc/hosts
echo guest >/proc/sys/kernel/hostname

for module in /modules/*.ko; do
	insmod "$module"
done
ip link set lo up

if [ "${MODE:?}" = shell ]; then
	cd /tmp || exit
	BPFFS=/sys/fs/bpf setsid -c busybox ash -i
	poweroff -f
fi

until port=$(echo /dev/vport*p1) && [ -e "$port" ]; do
	sleep 0.01
done
exec env -u MODE agent "$MODE" <>"$port" >&0
