# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""`method patch` gets into COMMAND and its descendants, which run as they do alone."""

import pytest

from jobs import await_success, begin
from rows import by_name, codes, note_text, profile
from uprobes import EVERYTHING, WORKLOAD, keeper_of

both_arches = pytest.mark.on("host", "arm64-6.1")
NOBODY = "setpriv --reuid=65534 --regid=65534 --clear-groups"
LIBRARY = "$FIXTURES/libloaded.so"
GAPS = {"late_attach", "missed_process", "command_failed"}


def count(m, function: str, script: str, launcher: str = "bpfprof") -> int:
    [row] = profile(m, f"{function} time method patch", script, launcher)
    assert not codes(row) & GAPS, row["notes"]
    return int(row["run_cnt"])


@pytest.fixture
def unprivileged(m) -> str:
    m.sh("cp $(command -v bpfprof) $FIXTURES/confined $FIXTURES/libloaded.so .; chmod 777 .")
    return f"{NOBODY} ./bpfprof"


@both_arches
def test_programs_of_every_kind_keep_their_heap_and_may_drop_or_move_their_code(m):
    programs = ["confined", "confined_fixed", "confined_static", "confined_static_pie"]
    rows = profile(m, " ".join(f"$FIXTURES/{name}:work" for name in programs) + " method patch",
                   "\n".join(f"{name} work heap work drop work move work" for name in programs))
    assert [row["run_cnt"] for row in rows] == [40] * len(programs)


@pytest.mark.on("host", "arm64-newest")
def test_threads_forks_vforks_and_execs(m):
    """Four threads, a fork, a thread's fork, a vfork with its exec, and a thread's exec."""
    assert count(m, "$FIXTURES/calls:work", "env calls family 100 & calls forks 50; wait") == 950


@both_arches
def test_a_library_from_its_resolver_on_however_it_is_loaded(m):
    """Each loading makes two calls, and each use ten."""
    assert count(m, f"{LIBRARY}:lib_work", f"""
        LD_PRELOAD={LIBRARY} confined
        confined close load={LIBRARY} block load={LIBRARY} namespace={LIBRARY} closed
        """) == 2 + 3 * 12


def test_musl_a_static_program_that_loads_and_a_loader_that_is_run(m):
    assert count(m, "$FIXTURES/musl_loaded.so:lib_work", """
        LD_PRELOAD=$FIXTURES/musl_loaded.so musl_confined
        musl_confined load=$FIXTURES/musl_loaded.so""") == 1 + 11
    assert count(m, f"{LIBRARY}:lib_work", f"confined_static load={LIBRARY}") == 12
    assert count(m, "$FIXTURES/confined:work", "ld.so $FIXTURES/confined work") == 10


def test_the_loader_as_a_target(m):
    rows = by_name(profile(m, f"{LIBRARY}:lib_work /usr/bin/ld.so:_dl_debug_state method patch "
                              f"-- confined load={LIBRARY}"))
    # Before and after each of the start, dlopen() and dlclose().
    assert (rows["_dl_debug_state"]["run_cnt"], rows["lib_work"]["run_cnt"]) == (6, 12)


def test_a_process_that_confines_itself(m):
    m.sh(f"cp {LIBRARY} $FIXTURES/confined_static .; chmod 755 .")
    assert count(m, "./confined_static:work", """
        confined filter exec ./confined_static work
        confined chroot nobody exec /confined_static work
        unshare --pid --fork --mount --net ./confined_static work
        ./confined_static work strict work exit
        ./confined_static work no_tsc work""") == 70


@both_arches
def test_the_tallies_do_not_count_against_a_limit_on_data(m):
    assert count(m, "$FIXTURES/confined:work", "ulimit -d 8000; confined work") == 10


@pytest.mark.on("x86_64-newest")
def test_memory_that_may_never_become_executable(m):
    assert count(m, "$FIXTURES/confined:work", "confined w^x exec confined work") == 10


@both_arches
def test_no_privilege_is_needed_and_none_is_lost(m, unprivileged):
    assert count(m, "./libloaded.so:lib_work", "./confined load=./libloaded.so", unprivileged) == 12
    m.sh("mkdir suid; mount -t tmpfs none suid; cp confined suid; chmod 4755 suid/*")
    [row] = profile(m, "./confined:work method patch",
                    "suid/confined is_root say; ./confined work; ./confined filter exec ./confined",
                    unprivileged)
    m.sh("umount suid")
    assert m.read("out") == "said\n" and row["run_cnt"] == 10
    texts = " ".join(note["text"] for note in row["notes"] if note["code"] == "missed_process")
    assert "has privileges" in texts and "seccomp filter" in texts


def test_programs_that_need_ptrace_get_it(m):
    [row] = profile(m, "$FIXTURES/confined:work method patch", """
        env -u ASAN_OPTIONS -u LSAN_OPTIONS leaks 2>leaked || :
        confined work
        strace -o calls -e trace=exit_group true""")
    assert "7 byte(s) leaked" in m.read("leaked") and "exit_group(0)" in m.read("calls")
    assert row["run_cnt"] == 10 and "needs ptrace" in note_text(row, "late_attach")


@pytest.mark.parametrize(("script", "code", "reason"), [
    ("ulimit -v 50000; confined work", "missed_process", "address space"),
    (f"confined filter exec confined load={LIBRARY}", "late_attach", "seccomp filter")])
def test_calls_that_go_unseen_are_noted(m, script, code, reason):
    rows = m.rows(f"bpfprof -j uprobe profile $FIXTURES/confined:work {LIBRARY}:lib_work "
                  f"method patch -- sh -ec '{script}'", check=False)
    assert all(reason in (row.get("error") or note_text(row, code)) for row in rows)
    assert not any("command_failed" in codes(row) for row in rows)


@both_arches
def test_a_program_that_starts_again_shares_its_patched_pages(m):
    """Each start has other addresses, and a count of its own."""
    script = ("for i in 1 2 3; do $FIXTURES/confined work; grep bpfprof-code /proc/self/maps; done"
              " >maps")
    rows = by_name(profile(m, "$FIXTURES/confined:work libc:exit method patch", script))
    assert rows["work"]["run_cnt"] == 30
    assert len({line.split()[4] for line in m.read("maps").splitlines()}) < 3


def test_the_wait_of_many_new_programs_is_noted(m):
    [row] = profile(m, "libc:exit method patch", "for i in $(seq 1000); do /bin/true; done")
    assert row["run_cnt"] >= 1000 and "children have waited" in note_text(row, "slowdown")


def test_a_library_that_is_loaded_at_ever_new_addresses_loses_no_call(m):
    """Its constructor and its resolver make a call too."""
    m.put("app.c", """
        #include <dlfcn.h>
        #include <sys/mman.h>
        int main(int argc, char **argv) {
            for (int i = 0; i < 500; i++) {
                void *library = dlopen(argv[1], RTLD_NOW);
                ((void (*)(int))dlsym(library, "lib_call"))(1);
                dlclose(library);
                mmap(0, 4096 * (5 + i % 7), PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            }
        }""")
    m.sh("gcc app.c -o app")
    assert count(m, f"{LIBRARY}:lib_work", f"./app {LIBRARY}") == 3 * 500


def test_other_code_of_the_same_size_and_date_is_not_patched_by_the_old_plan(m):
    m.put("app.c", "int work(int x) { return x + N; } int main(void) { return work(0); }")
    m.sh("gcc -DN=1 app.c -o app; gcc -DN=2 app.c -o next; touch -r app next")
    [row] = profile(m, "./app:work method patch",
                    "./app || echo $?; touch -c app; ./app || :; touch -r next app\n"
                    "cp -p next app; ./app || echo $?")
    assert row["run_cnt"] == 2 and m.read("out") == "1\n2\n"


def test_a_program_that_is_rewritten_is_not_patched_by_the_old_plan(m):
    m.sh("cp $FIXTURES/confined app")
    [row] = profile(m, "./app:work method patch",
                    "./app work; cat $FIXTURES/confined_fixed >app; ./app work say")
    assert row["run_cnt"] == 10 and "file_changed" in codes(row) and m.read("out") == "said\n"


@both_arches
def test_a_daemon_gets_its_code_back(m):
    m.sh("mkfifo go; : >said")
    assert count(m, f"{LIBRARY}:lib_work", f"""
        LD_PRELOAD={LIBRARY} confined say wait load={LIBRARY} say <>go >said & echo $! >pid
        until [ -s said ]; do sleep 0.01; done""") == 2
    assert "memfd" not in m.sh("cat /proc/$(cat pid)/maps").out
    m.sh("echo >go")
    await_success(m, "[ $(wc -l <said) = 2 ]")


def test_a_library_is_still_loaded_once_the_keeper_has_been_killed(m):
    m.expects_changed_code = True
    m.sh("mkfifo go; : >said")
    job = begin(m, f"uprobe profile {LIBRARY}:lib_work method patch -- sh -c "
                   f"'confined say wait load={LIBRARY} say <>go >said & wait'")
    await_success(m, "[ -s said ]")
    m.sh(f"kill -KILL {keeper_of(m, job.pid)}")
    assert job.wait() and "was killed" in job.err()
    m.sh("echo >go")
    await_success(m, "[ $(wc -l <said) = 2 ]")


@pytest.mark.on("host", "arm64-newest")
def test_programs_run_as_they_do_alone_with_all_of_their_libraries_patched(m):
    m.put("workload", WORKLOAD)
    alone = m.sh("sh -e workload").out
    rows = by_name(profile(m, f"{EVERYTHING} method patch -- sh -e workload"))
    assert m.read("out") == alone
    assert not codes(rows["__cxa_throw"]) & GAPS, rows["__cxa_throw"]["notes"]
    assert rows["__cxa_throw"]["run_cnt"] == 50
