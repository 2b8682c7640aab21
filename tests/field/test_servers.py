# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""nginx with OpenSSL against its log, and memcached against its statistics.

On an overlay, every file is copied up after the server has started, as by a chmod in a container.
"""

import os
import re
import subprocess

import pytest

from guest import layout, parts
from jobs import Job, await_success, begin
from rows import by_name, entries
from software import BUILT, Postgres

CONNECTIONS = 12
REQUESTS = 3 * CONNECTIONS

on_each_file_system = pytest.mark.parametrize("is_overlay", [
    pytest.param(False, id="plain"),
    pytest.param(True, id="overlay", marks=pytest.mark.on("x86_64-6.12", "arm64-6.12"))])

NGINX_CONF = """daemon off; worker_processes 2; pid nginx.pid;
events {}
http {
    log_format short $pid:$connection;
    access_log access.log short;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .;
    scgi_temp_path .;
    server {
        listen unix:run/socket ssl;
        ssl_certificate key.pem; ssl_certificate_key key.pem;
        return 200 "hello\\n";
    }
}
"""


def start(m, program, arguments, is_overlay):
    """From a copy of the program and its libraries in `image`. Returns its pid."""
    tree = parts.servers(m.arch)
    folders = ":".join(f"{tree}/{lib}/{layout.triplet(m.arch)}" for lib in ("usr/lib", "lib"))
    needed = subprocess.check_output(["ldd", tree / program], text=True,
                                     env=os.environ | {"LD_LIBRARY_PATH": folders})
    m.sh("chmod 755 .; mkdir -m 777 image run")
    for path in [tree / program, *re.findall(r"=> (?!\S*/libc\.so)(\S+)", needed)]:
        m.copy(path, f"image/{os.path.basename(path)}")
    m.copy(BUILT / "client")
    m.sh("./client key >run/key.pem")
    m.put("run/nginx.conf", NGINX_CONF)
    if is_overlay:
        m.sh("""set -e; mkdir layers; mount -t tmpfs layers layers; cd layers
            mkdir upper work; cp -a ../image lower
            mount -t overlay -o lowerdir=$PWD/lower,upperdir=$PWD/upper,workdir=$PWD/work \\
                overlay ../image""")
    server = Job(m, f"env LD_LIBRARY_PATH={m.dir}/image {Postgres.NOBODY} "
                    f"image/{os.path.basename(program)} {arguments}")
    await_success(m, "[ -S run/socket ]", server.err)
    m.sh("chmod 555 image/*")
    return server.pid


@on_each_file_system
def test_nginx_counts_as_its_log_does_across_a_reload(m, is_overlay):
    master = start(m, "usr/sbin/nginx", f"-p {m.dir}/run -c nginx.conf -e stderr", is_overlay)
    workers = f"$(cat /proc/{master}/task/{master}/children)"
    await_success(m, f"set -- {workers}; [ $# = 2 ]")
    # Only `pid all` has a library's probes in new workers at once, whoever else may use it.
    jobs = [begin(m, f"--strict -j uprobe profile {words} time") for words in
            (f":ngx_http_process_request pid {master}", "image/libssl.so.3:SSL_new pid all")]
    m.sh(f"""set -e; ./client https run/socket {CONNECTIONS}
        old={workers}; kill -HUP {master}
        for pid in $old; do while [ -e /proc/$pid ]; do sleep 0.05; done; done
        ./client https run/socket {CONNECTIONS}""", 120)
    await_success(m, f"[ $(wc -l <run/access.log) = {2 * REQUESTS} ]")
    rows = by_name([row for job in jobs for row in job.finish()])
    log = m.read("run/access.log").split()
    workers_before, workers_after = ({line.split(":")[0] for line in half}
                                     for half in (log[:REQUESTS], log[REQUESTS:]))
    assert not workers_before & workers_after
    assert rows["ngx_http_process_request"]["run_cnt"] == len(log)
    assert rows["SSL_new"]["measured_cnt"] == len(set(log)) == 2 * CONNECTIONS


@on_each_file_system
def test_memcached_counts_as_its_statistics_do_on_four_threads(m, is_overlay):
    def stats():
        text = m.sh("until ./client stats run/socket; do sleep 0.05; done").out
        return {name: int(value) for name, value in re.findall(r"STAT (\w+) (\d+)\s", text)}

    pid = start(m, "usr/bin/memcached", f"-t 4 -m 16 -s {m.dir}/run/socket", is_overlay)
    before = stats()
    job = begin(m, f"--strict -j uprobe profile libevent:event_base_set libc:sendmsg by_thread time"
                   f" pid {pid}")
    m.sh(f"./client memcached run/socket {CONNECTIONS}")
    rows = by_name(job.finish())
    grown = {name: value - before[name] for name, value in stats().items()}
    # Each command has one reply. The connections go to the threads in turn.
    assert rows["sendmsg"]["run_cnt"] == grown["cmd_get"] + grown["cmd_set"] == REQUESTS
    # The first thread calls it for its clock. The last connection only asks for the statistics.
    calls = [count for tid, count in entries(rows["event_base_set"], "by_thread", "tid").items()
             if tid != pid]
    assert calls == [CONNECTIONS / 4] * 4 and sum(calls) == grown["total_connections"] - 1
