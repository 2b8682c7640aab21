# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Real software with every function patched, against itself alone. `--short` does less of each.

Other arguments name the parts to run.
"""

import json
import random
import re
import sys
from pathlib import Path

import guest
from jobs import Job, await_success
from peers import lacks
from software import mount_servers
from table import Table
from uprobes import EVERYTHING, WORKLOAD

SHORT = "--short" in sys.argv
TIMEOUT = 1800
ROOT = Path(__file__).resolve().parents[2]
PYTHON = "/usr/bin/python3.11"
# None uses the network or takes long.
MODULES = """
    fork1 ctypes generators exceptions mmap wait4 thread coroutines struct select abc argparse
    array ast asyncgen atexit augassign base64 baseexception binascii binop bisect bool builtin
    bytes calendar call class cmath code codeop collections colorsys compare complex configparser
    contains context contextlib copy copyreg csv dataclasses decorators defaultdict deque descr
    descrtut dict dictcomps dictviews difflib dis dynamic enum enumerate errno exception_group
    fcntl file filecmp fileio float fnmatch format fractions frame fstring funcattrs functools
    genericalias genexps getopt glob global grammar graphlib hash heapq hmac html index int
    ipaddress isinstance iter keyword list listcomps long memoryio memoryview operator
    ordered_dict patma pow property raise range re scope""".split()
NODE_SCRIPT = """
    const hash = require('crypto').createHash('sha256');
    for (let i = 0; i < 20000; i++) {
        try { JSON.parse(i % 7 ? JSON.stringify({i, s: 'x'.repeat(i % 50)}) : '{'); }
        catch (error) { hash.update(error.name); }
        hash.update(String(/(\\d)\\1/.test(i)) + [i % 5, i % 3].sort());
    }
    hash.update(require('child_process').execSync('echo child'));
    new (require('worker_threads').Worker)('require("worker_threads").parentPort.postMessage(7)',
        {eval: true}).on('message', value => console.log(value, hash.digest('hex')));"""
NGINX_CONFIG = """daemon off; pid nginx.pid; worker_processes 2; events {}
    http { access_log off; client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
           uwsgi_temp_path .; scgi_temp_path .;
           server { listen unix:web.sock ssl; ssl_certificate cert; ssl_certificate_key key;
                    root .; } }"""
WEB_CLIENT = """
import socket, ssl, sys
from concurrent.futures import ThreadPoolExecutor
context, page = ssl._create_unverified_context(), open("page", "rb").read()
def fetch(_):
    plain = socket.socket(socket.AF_UNIX)
    plain.connect("web.sock")
    with context.wrap_socket(plain) as connection:
        connection.sendall(b"GET /page HTTP/1.0\\r\\n\\r\\n")
        return connection.makefile("rb").read().endswith(page)
print(sum(ThreadPoolExecutor(4).map(fetch, range(int(sys.argv[1])))))
"""
# Until the file `stop` is there, sets and gets keys. Prints requests, errors and the longest wait.
CACHE_CLIENT = """
import os, socket, time
links = [socket.socket(socket.AF_UNIX) for _ in range(4)]
files = [link.connect("cache.sock") or link.makefile("rb") for link in links]
count = errors = longest = 0
while not os.path.exists("stop") and count < 100_000_000:
    value = b"%08d" % count
    start = time.monotonic()
    links[count % 4].sendall(b"set k 0 0 8\\r\\n%s\\r\\nget k\\r\\n" % value)
    expected = b"STORED\\r\\nVALUE k 0 8\\r\\n%s\\r\\nEND\\r\\n" % value
    errors += files[count % 4].read(len(expected)) != expected
    longest = max(longest, time.monotonic() - start)
    count += 1
print(count, errors, longest)
"""


def patched(m: guest.Machine, table: Table, title: str, selectors: str, script: str) -> str:
    """Runs the script with those functions timed, and returns what it printed."""
    m.put("workload", script)
    m.sh(f"bpfprof -j -o rows uprobe profile {selectors} time method patch -- sh -e workload >out",
         TIMEOUT)
    rows = json.loads(m.read("rows"))
    table.add(f"{title}: calls counted", sum(row["run_cnt"] or 0 for row in rows), at_least=1)
    return m.read("out")


def compare(m: guest.Machine, table: Table, title: str, selectors: str, script: str) -> None:
    output = patched(m, table, title, selectors, script).splitlines()
    alone = m.sh("sh -e workload", TIMEOUT).out.splitlines()
    assert alone
    table.add(f"{title}: lines of {len(alone)} that differ",
              len(set(enumerate(alone)) ^ set(enumerate(output))), at_most=0)


def add_libc(table: Table, m: guest.Machine) -> None:
    compare(m, table, "libc and libstdc++", EVERYTHING, WORKLOAD)


def add_python(table: Table, m: guest.Machine) -> None:
    if m.sh(f"{PYTHON} -c 'import test.test_abc'", check=False).status:
        return table.absent("CPython", "libpython3.11-testsuite is not installed")
    names = [f"test_{name}" for name in MODULES[:5 if SHORT else 100]]
    compare(m, table, f"CPython, {len(names)} modules", f"{PYTHON}:'*' 'libc:*'", f"""
        {PYTHON} -m test -j2 --junit-xml results {' '.join(names)} >log 2>&1 || :
        grep -oE '<(testcase name="[^"]*"|failure|error|skipped)' results | sort
        grep 'Tests result' log""")


def add_clang(table: Table, m: guest.Machine) -> None:
    clang = m.sh("realpath $(command -v clang)").out.strip()
    libraries = re.findall(r"=> (\S+/lib(?:LLVM|clang)\S+)", m.sh(f"ldd {clang}").out)
    sources = sorted(ROOT.glob("cmd/base/*.c" if SHORT else "cmd/[bh]*/*.c"))[:2 if SHORT else 30]
    compare(m, table, f"clang, {len(sources)} files",
            " ".join(f"{file}:'*'" for file in [clang, *libraries]), f"""
        for source in {' '.join(map(str, sources))}; do
            {clang} -O2 -D_GNU_SOURCE -I{ROOT}/cmd -I{ROOT}/include -c $source -o object
            cksum object
        done""")


def add_node(table: Table, m: guest.Machine) -> None:
    if reason := lacks(m, "node"):
        return table.absent("Node.js", reason)
    m.put("script.js", NODE_SCRIPT)
    files = m.sh("n=$(command -v node); echo $n; ldd $n | grep -o '/\\S*libnode\\S*'; :").out
    compare(m, table, "Node.js", " ".join(f"{file}:'*'" for file in files.split()),
            "node script.js; node --use-largepages=on script.js")


def add_nginx(table: Table, m: guest.Machine) -> None:
    env = mount_servers(m)
    requests = 100 if SHORT else 5000
    m.put("nginx.conf", NGINX_CONFIG)
    m.put("client.py", WEB_CLIENT)
    m.put("page", random.randbytes(50_000))
    m.sh("openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key -out cert")
    files = re.findall(r"=> (\S+/lib(?:ssl|crypto|c)\.so\S+)",
                       m.sh(f"{env} ldd debian/usr/sbin/nginx").out)
    served = patched(m, table, "nginx with OpenSSL",
                     " ".join(f"{file}:'*'" for file in ["debian/usr/sbin/nginx", *files]), f"""
        {env} debian/usr/sbin/nginx -p . -e errors -c nginx.conf &
        until [ -s nginx.pid ]; do kill -0 $!; sleep 0.05; done
        {PYTHON} client.py {requests}
        kill -QUIT $!; wait $!""")
    table.add(f"nginx with OpenSSL: pages of {requests} that are wrong", requests - int(served),
              at_most=0)
    table.add("nginx with OpenSSL: lines in its error log", m.read("errors").count("\n"), at_most=0)


def add_memcached(table: Table, m: guest.Machine) -> None:
    rounds = 30 if SHORT else 1000
    server = Job(m, f"{mount_servers(m)} debian/usr/bin/memcached -u root -s cache.sock")
    await_success(m, "[ -S cache.sock ]", server.err)
    m.put("client.py", CACHE_CLIENT)
    client = Job(m, f"{PYTHON} client.py")
    # Debian's memcached has no symbols of its own.
    selectors = "libevent-2.1:'*' libc:read libc:sendmsg libc:epoll_wait 'libc:pthread_mutex_*'"
    attach = f"bpfprof -d -j uprobe profile {selectors} method patch pid {server.pid}"
    ours = f"grep -cE ' r-xp 0+ 00:00 0 *$|memfd' /proc/{server.pid}/maps; :"
    log = m.sh(f"for i in $(seq {rounds}); do {attach} duration 0.01 2>&1 >rows || echo FAILED; "
               "done", TIMEOUT).out
    pauses = sorted(int(us) / 1e3 for us in re.findall(r"longest pause took (\d+) us", log))
    assert pauses, log
    table.add(f"memcached, {rounds} rounds: failed", log.count("FAILED"), at_most=0)
    table.add("memcached: a round's longest pause, median", pauses[len(pauses) // 2], "ms")
    table.add("memcached: longest pause", pauses[-1], "ms", at_most=10)
    table.add("memcached: mappings left", int(m.sh(ours).out), at_most=0)
    m.sh("touch stop")
    assert not client.wait(), client.err()
    requests, errors, longest = map(float, client.out().split())
    table.add(f"memcached: wrong answers of {requests:,.0f}", errors, at_most=0)
    table.add("memcached: longest wait of the client", 1e3 * longest, "ms")

    m.sh("rm stop")
    client = Job(m, f"{PYTHON} client.py")
    for _ in range(rounds // 10):
        m.sh(f"""{attach} >/dev/null 2>&1 &
            until keeper=$(pgrep -P $! -x bpfprof-keeper); do kill -0 $! || exit; done
            sleep {random.uniform(0, 0.005):.4f}; kill -KILL $!
            while grep -qs 'State:.[^Z]' /proc/$keeper/status; do sleep 0.01; done""")
    m.sh("touch stop")
    table.add(f"memcached, {rounds // 10} kills of bpfprof: errors and mappings left",
              client.wait() + int(client.out().split()[1]) + int(m.sh(ours).out), at_most=0)


def main() -> None:
    parts = {add.__name__.removeprefix("add_"): add
             for add in (add_libc, add_python, add_clang, add_node, add_nginx, add_memcached)}
    with Table("Software under method patch", "host") as table:
        for name in [word for word in sys.argv[1:] if word != "--short"] or parts:
            with guest.start("host") as m:
                parts[name](table, m)


if __name__ == "__main__":
    main()
