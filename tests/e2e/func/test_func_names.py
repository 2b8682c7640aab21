# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Selectors as people write them: generic functions, Python modules, odd paths and launchers."""

import json
import re

import pytest

from functions import listed, one_line_error
from golang import SOURCES, build, each_go
from rows import profile

PYTHON = "/usr/bin/python3"


def check_instances(m, program, glob):
    """Two instances run, 30 and 70 times, and every output shows them apart."""
    words = f"'{program}:{glob}' time -- {program}"
    calls = {row["target"]["name"]: row["run_cnt"] for row in profile(m, words) if row["run_cnt"]}
    assert sorted(calls.values()) == [30, 70]
    compared = m.rows("bpfprof -j diff rows rows")
    assert {row["target"]["name"] for row in compared if row["new"] is not None} == set(calls)
    series = m.sh(f"bpfprof --format prometheus uprobe profile {words}").out
    assert {name: int(count) for name, count in
            re.findall(r'bpfprof_runs_total\{.*name="(.*?)".*\} ([1-9]\d*)', series)} == calls
    text = m.sh(f"bpfprof uprobe profile {words}").out
    for name in calls:
        assert name in text
        assert [target["name"] for target in listed(m, f"'{program}:{name}'")] == [name]
    return sorted(calls, key=calls.get)


@each_go
@pytest.mark.parametrize("flags", ["", "-ldflags=-s"])
def test_go_instances(m, tmp_path, go, flags):
    build(m, go, tmp_path / "app", f"{flags} generic.go")
    check_instances(m, "./app", "main.(*List).Push")
    names = check_instances(m, "./app", "main.Sum")
    assert flags or ("int" in names[0] and "float64" in names[1])
    assert listed(m, "'./app:main.Sum[...]'") == listed(m, "./app:main.Sum")


@pytest.mark.parametrize("flags", ["", "-C symbol-mangling-version=v0"])
def test_rust_instances(m, flags):
    m.sh(f"rustc {flags} {SOURCES}/generic.rs")
    check_instances(m, "./generic", "generic::List::push")
    names = check_instances(m, "./generic", "generic::total")
    if flags:
        assert names == ["generic::total::<i32>", "generic::total::<f64>"]
    else:
        hashes = re.findall(r"_ZN7generic5total17(h\w{16})E", m.sh("nm generic").out)
        assert sorted(names) == sorted(f"generic::total::{each}" for each in hashes)


def test_cpp_instances(m):
    assert check_instances(m, "generic_cc", "generic::List::push") == [
        "generic::List<int>::push(int)", "generic::List<double>::push(double)"]
    assert check_instances(m, "generic_cc", "generic::total") == [
        "int generic::total<int>(int, int)", "double generic::total<double>(double, double)"]
    assert [target["name"] for target in listed(m, "generic_cc:generic::both")] == [
        "generic::both(int)"]
    assert "did you mean 'generic::total'" in one_line_error(m, "list generic_cc:total")


def json_module(m):
    return m.sh(f"{PYTHON} -c 'import _json; print(_json.__file__)'").out.strip()


def test_a_python_module_of_a_process(m):
    m.sh(f"""{PYTHON} -c 'import _json, time; print(flush=True); time.sleep(600)' >ready 2>&1 &
             echo $! >pid; until [ -s ready ]; do sleep 0.05; done""")
    [target] = listed(m, "_json:PyInit__json pid $(cat pid)")
    assert target["binary"] == json_module(m)


@pytest.mark.parametrize("python", [PYTHON, f"env X=1 {PYTHON}", "venv/bin/python"])
def test_a_python_module_of_a_command(m, python):
    m.sh(f"mkdir -p venv/bin; ln -s {PYTHON} venv/bin/python")
    [row] = profile(m, f"_json:PyInit__json runs -- {python} -c 'import _json'")
    assert (row["target"]["binary"], row["run_cnt"]) == (json_module(m), 1)


def test_a_python_module_in_a_package(m):
    module = json_module(m)
    m.sh(f"mkdir -p lib/one; cp {module} lib/one; cp {module} lib/one/_json.cpython-32-other.so")
    line = f"PYTHONPATH=lib bpfprof -j uprobe profile _json:PyInit__json runs -- {PYTHON} -c " \
           "'import one._json'"
    [row] = m.rows(line)
    assert row["target"]["binary"].startswith(f"{m.dir}/lib/one/") and row["run_cnt"] == 1
    result = m.sh(f"cp -r lib/one lib/two; {line}", check=False)
    assert result.status == 1 and "lib/two/_json" in json.loads(result.out)["error"]


def test_a_python_module_beside_its_debug_build(m):
    module = json_module(m)
    name = module.split("/")[-1]
    debug = re.sub(r"(cpython-\d+)", r"\1d", name)
    m.sh(f"mkdir lib; cp {module} lib; cp {module} lib/{debug}")
    [row] = m.rows(f"PYTHONPATH=lib bpfprof -j uprobe profile _json:PyInit__json runs -- "
                   f"{PYTHON} -c 'import _json'")
    assert (row["target"]["binary"], row["run_cnt"]) == (f"{m.dir}/lib/{name}", 1)


@pytest.mark.parametrize("path", ["./12:30/app", "a:b/c::d/app", "./app:v2", "$PWD/x:y"])
def test_a_path_with_colons(m, path):
    m.sh(f"mkdir -p $(dirname {path}); cp $FIXTURES/generic_cc {path}; cp $FIXTURES/demo_app app")
    rows = profile(m, f"{path}:generic::total runs -- {path}")
    assert sorted(row["run_cnt"] for row in rows) == [30, 70]
    assert path.split("/")[-1] + " matches 'nothing'" in one_line_error(m, f"list {path}:nothing")


def test_a_path_with_a_colon_that_a_process_runs_is_found_after_its_deletion(m):
    m.sh("""mkfifo gate; cp /bin/bash a:b; ./a:b -c 'echo >ready; read go <gate' >/dev/null 2>&1 &
            echo $! >pid; until [ -s ready ]; do sleep 0.05; done; rm a:b""")
    assert [target["name"] for target in listed(m, "./a:b:main pid $(cat pid)")] == ["main"]


def test_the_first_colon_stands_if_it_finds_the_function(m):
    m.sh("cp $FIXTURES/generic_cc app; cp app app:generic")
    assert listed(m, "./app:generic::both")[0]["binary"] == f"{m.dir}/app"


@pytest.mark.parametrize("verb", ["profile", "trace"])
@pytest.mark.parametrize("command", [
    "env X=1 ./app 5", "taskset 1 ./app 5", "sh -c 'exec ./app 5'", "nice -n 1 timeout 9 ./app 5",
    "sh -c 'true; X=1 \"./app\" 5 | cat'", "./own_launcher ./app 5"])
def test_a_launcher_is_not_blamed_for_being_stripped(m, verb, command):
    m.sh("cp $FIXTURES/demo_app app; cp /usr/bin/env own_launcher")
    error = one_line_error(m, f"{verb} :parse -- {command}")
    assert f"looked in {command.split()[0]}," in error and error.endswith(" ./app:parse\n")
    assert "stripped" not in error


def test_a_launcher_that_has_the_function_too_gets_a_warning(m):
    m.sh("cp $FIXTURES/demo_app app")
    assert "./app:main" in m.sh("bpfprof uprobe profile :main runs -- bash -c './app 5'").err
    assert "PATH:parse" in one_line_error(m, "profile :parse -- sh -c '$APP 5'")
    assert "stripped" in one_line_error(m, "profile :work -- elf_plain_stripped cat")
