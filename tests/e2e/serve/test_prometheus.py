# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The Prometheus format and the examples, against the real Prometheus."""

import json
import re
import shlex
import socket
from urllib.parse import urlencode

import pytest
import yaml

from agents import SmallAgent, uprobe
from fleet import Exporter, Held, Metrics, check_with_promtool, fetch, run_program, unique_prefix
from guest import layout
from jobs import Job, until

EXAMPLES = layout.SOURCE / "Documentation/examples"
RULES = yaml.safe_load((EXAMPLES / "alerts.yml").read_text())["groups"][0]["rules"]
DASHBOARD, FENTRY_DASHBOARD = (json.loads((EXAMPLES / f"{name}.json").read_text())
                               for name in ("dashboard", "dashboard-fentry"))


class Prometheus(Job):
    def __init__(self, m, exporters):
        m.copy(EXAMPLES / "alerts.yml")
        m.put("prometheus.yml", yaml.safe_dump({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": ["alerts.yml"],
            "scrape_configs": [{"job_name": "bpfprof", "static_configs": [
                {"targets": [f"127.0.0.1:{exporter.port}" for exporter in exporters]}]}]}))
        with socket.create_server(("127.0.0.1", 0)) as spare:
            self.port = spare.getsockname()[1]
        super().__init__(m, "prometheus --config.file=prometheus.yml --storage.tsdb.path=data "
                         f"--web.listen-address=127.0.0.1:{self.port}")
        until(lambda: "Server is ready" in self.err() or self.ended(), self.err)
        assert not self.ended(), self.err()

    def api(self, path, **parameters):
        reply = json.loads(fetch(self.m, self.port, f"/api/v1/{path}?{urlencode(parameters)}"))
        assert reply["status"] == "success" and not reply.get("warnings")
        return reply["data"]

    def values(self, query):
        return [float(series["value"][1])
                for series in self.api("query", query=query)["result"]]


def filled_in(query):
    return re.sub(r"\$(instance|owner|name)", ".*", query).replace("$__rate_interval", "1m")


def test_prometheus_sums_two_exporters_with_the_released_queries(m):
    one, two = unique_prefix(), unique_prefix()
    m.sh("cp $FIXTURES/fleet_app .")
    exporters = [Exporter(m, f"name '{one}*'"),
                 Exporter(m, f"name '{two}*' ./fleet_app:fleet_handle")]
    prometheus = Prometheus(m, exporters)
    twins = Held(m, f"{one}twin", count=2, work=2000, runs=1000)
    single = Held(m, f"{two}single", runs=500)
    m.sh("echo 30 | ./fleet_app")
    until(lambda: prometheus.values("sum(bpfprof_runs_total)") == [2530], prometheus.err)
    run_program(m, f"id {twins.id}", 20000)
    run_program(m, f"id {single.id}", 4)
    m.sh("echo 100 | ./fleet_app")
    until(lambda: prometheus.values("sum(bpfprof_runs_total)") == [22634], prometheus.err)
    assert prometheus.values(f'bpfprof_runs_total{{name="{one}twin"}}') == [22000]
    assert prometheus.values('up{job="bpfprof"}') == [1, 1]

    for exporter in exporters:
        check_with_promtool(m, exporter.scrape().text)
    m.sh("promtool check rules alerts.yml")

    # Only the first has figures without a PMU and without lost runs.
    answers = [prometheus.values(filled_in(panel["targets"][0]["expr"]))
               for panel in FENTRY_DASHBOARD["panels"]]
    assert answers[0]
    for rule in RULES:
        if "record" in rule:
            until(lambda: prometheus.values(rule["record"]))
        prometheus.values(rule["expr"])
    loaded = prometheus.api("rules")["groups"][0]["rules"]
    assert [rule["health"] for rule in loaded] == ["ok"] * len(RULES)

    # 2,000 dependent multiplications take between 1 and 20 cycles each, at 1 to 6 GHz.
    twin = f'bpfprof:run_time_seconds:mean5m{{name="{one}twin"}}'
    [mean] = until(lambda: prometheus.values(twin))
    assert 2000 / 6e9 < mean < 2000 * 20 / 1e9
    assert prometheus.stop() == 0


def test_prometheus_sums_by_owner_and_no_panel_is_empty(m):
    """Two hosts, with the unit's words. Every agent has a program called on_uprobe."""
    words = " ".join(shlex.split(unit_settings()["ExecStart"])[4:])
    one, two = unique_prefix(), unique_prefix()
    first = SmallAgent(m, f"{uprobe('pushes')} {uprobe('pushes', 'on_uretprobe')}", one)
    twin = SmallAgent(m, uprobe("computes"), one)
    other = SmallAgent(m, uprobe("computes"), two)
    prometheus = Prometheus(m, [Exporter(m, f"{first.owner} {other.owner} {words}"),
                                Exporter(m, f"{twin.owner} {words}")])

    def by_owner(query):
        return {series["metric"]["owner"]: float(series["value"][1]) for series in
                prometheus.api("query", query=f"sum by (owner) ({query})")["result"]}

    until(lambda: by_owner("bpfprof_runs_total") == {one: 0, two: 0} and
          prometheus.values("sum(up)") == [2], prometheus.err)
    m.sh("./victim pushes 9000; ./victim computes 1000")
    until(lambda: by_owner("bpfprof_runs_total") == {one: 19000, two: 1000}, prometheus.err)
    # No machine takes a trap in under 100 ns, and two programs share each of these.
    hooks = by_owner("bpfprof_hook_seconds_total")
    assert hooks[one] > 19000 * 50e-9 and hooks[two] > 1000 * 50e-9
    whole = "owner:bpfprof_cpus_with_hooks:rate5m"
    until(lambda: set(by_owner(f"{whole} > on (instance, owner) sum by (instance, owner)"
                               " (bpfprof:cpus:rate5m)")) == {one, two})
    for panel in DASHBOARD["panels"]:
        for target in panel["targets"]:
            assert prometheus.values(filled_in(target["expr"])), panel["title"]
    for variable in DASHBOARD["templating"]["list"][1:]:
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        assert prometheus.api(f"label/{label}/values", **{"match[]": filled_in(selector)})
    assert prometheus.stop() == 0


def test_the_rules_fire_when_they_should(m):
    """One run in 10 is measured, at 700 ns of which 100 are the probes'; a day ago it was 300.

    Since then each run has had a hook of 600 ns too.
    """
    def series(name, values, labels=""):
        return {"series": f'{name}{{instance="h",kind="prog",name="p",owner="o"{labels}}}',
                "values": values}

    def stepping(before, after):
        return f"0+{before}x1440 {before * 1440 + after}+{after}x60"

    def alert(name, summary, /, **labels):
        [rule] = [rule for rule in RULES if rule.get("alert") == name]
        return {"eval_time": "25h", "alertname": name, "exp_alerts": [{
            "exp_labels": {"instance": "h", **labels, **rule["labels"]},
            "exp_annotations": {**rule["annotations"], "summary": summary}}]}

    program = {"kind": "prog", "name": "p", "owner": "o"}
    m.copy(EXAMPLES / "alerts.yml")
    m.put("test.yml", yaml.safe_dump({"rule_files": ["alerts.yml"], "tests": [{
        "interval": "1m",
        "input_series": [
            series("bpfprof_runs_total", stepping(60_000_000, 60_000_000)),
            series("bpfprof_time_measured_runs_total", stepping(6_000_000, 6_000_000)),
            series("bpfprof_time_seconds_total", stepping(1.8, 4.2)),
            series("bpfprof_time_overhead_seconds_total", stepping(0.6, 0.6)),
            series("bpfprof_hook_seconds_total", stepping(0, 36)),
            series("bpfprof_lost_runs_total", stepping(0, 6_000_000),
                   ',metric="cycles",reason="multiplexed"'),
            {"series": 'bpfprof_skipped_programs{instance="h"}', "values": "0+0x1440 5+0x60"},
            {"series": 'up{instance="h",job="bpfprof"}', "values": "1+0x1440 0+0x60"}],
        "alert_rule_test": [
            *({"eval_time": "24h", "alertname": rule["alert"], "exp_alerts": []}
              for rule in RULES if "alert" in rule),
            alert("BpfProgramBurnsCpu", "p takes 120% of a CPU on h", **program),
            alert("BpfAgentBurnsCpu", "The programs of o take 120% of a CPU on h", owner="o"),
            alert("BpfProgramGotSlower", "A run of p on h takes 3.0 times as long as a day ago",
                  **program),
            alert("BpfprofLosesRuns", "cycles is not measured for 10% of the runs of p on h",
                  metric="cycles", **program),
            alert("BpfprofIsFull",
                  "h has more programs than bpfprof shows by name; narrow its selectors"),
            alert("BpfprofIsDown", "bpfprof on h is not measuring; see its /healthz and its log",
                  job="bpfprof")]}]}))
    m.sh("promtool test rules test.yml")


def test_a_profile_for_the_textfile_collector(m):
    prefix = unique_prefix()
    held = Held(m, f"{prefix}twin", count=2)
    m.put("packet", bytes(64))
    m.put("cost.prom", "old\n")
    runs = "; ".join(f"bpftool prog run id {each} data_in packet repeat 150" for each in held.ids)
    m.sh(f"ln cost.prom earlier; bpfprof --format prometheus -o cost.prom prog profile "
         f"name '{prefix}*' -- sh -c '{runs}'")
    metrics = Metrics(m.read("cost.prom"))
    assert m.read("earlier") == "old\n"
    assert metrics.value("bpfprof_runs_total") == 300
    assert len(metrics.find("bpfprof_target_info")) == 2
    assert all(sample.labels["name"] == f"{prefix}twin" for sample in metrics.samples)
    check_with_promtool(m, metrics.text)


def test_odd_names_and_several_metrics(m):
    m.sh("""cp $FIXTURES/fleet_app "$(printf 'a"b\\\\c\\nd\\377')" """)
    text = m.sh("echo 20 | bpfprof --format prometheus uprobe profile :fleet_handle "
                "time cpu_time page_faults page_faults:u cpu_clock -- ./a*").out
    metrics = Metrics(text)
    assert metrics.find("bpfprof_runs_total")[0].labels["binary"].endswith('/a\\"b\\\\c\\nd\ufffd')
    assert metrics.value("bpfprof_run_time_seconds_count") == 20
    assert metrics.value("bpfprof_cpu_time_measured_runs_total") == 20
    assert metrics.value("bpfprof_page_faults_measured_runs_total") == 20
    assert metrics.value("bpfprof_events_measured_runs_total", event="page_faults:u") == 20
    check_with_promtool(m, text)


def unit_settings():
    return dict(re.findall(r"^(\w+)=(.*)$", (EXAMPLES / "bpfprof.service").read_text(), re.M))


def test_systemd_accepts_the_unit_and_finds_it_hardened(m):
    if m.sh("command -v systemd-analyze", check=False).status:
        pytest.skip("systemd-analyze is not installed")
    program = m.sh("command -v bpfprof").out.strip()
    unit = (EXAMPLES / "bpfprof.service").read_text()
    m.put("bpfprof.service", unit.replace("ExecStart=bpfprof", f"ExecStart={program}"))
    assert "bpfprof.service" not in m.sh("systemd-analyze verify --man=no ./bpfprof.service").err
    m.sh("systemd-analyze security --offline=yes --threshold=30 ./bpfprof.service")


def test_the_unit_leaves_the_kernels_symbols_readable():
    """These are the settings by which systemd hides them, or takes CAP_SYSLOG away."""
    settings = unit_settings()
    assert not {"ProtectKernelTunables", "ProtectKernelLogs", "ProcSubset"} & set(settings)
    assert "kallsyms" not in settings["InaccessiblePaths"]


@pytest.mark.on("host", "x86_64")
@pytest.mark.parametrize("example", ["bpfprof.service", "daemonset.yaml"])
def test_the_examples_grant_enough(m, example):
    if example.endswith(".service"):
        words = shlex.split(unit_settings()["ExecStart"])[1:]
        granted = unit_settings()["AmbientCapabilities"].replace("CAP_", "").split()
        user = "--reuid=65534 --regid=65534 --clear-groups"
        m.sh(f"mount -t proc -o hidepid={unit_settings()['ProtectProc']} proc /proc")
    else:
        pod = yaml.safe_load((EXAMPLES / example).read_text())["spec"]["template"]["spec"]
        [container] = pod["containers"]
        words, user = container["args"], ""
        granted = container["securityContext"]["capabilities"]["add"]
    assert words[:2] == ["serve", "listen"] and words[2].endswith(":9789")
    assert words[3:] == ["group", "owner"]
    caps = ",".join(["-all", *(f"+{name.lower()}" for name in granted)])
    prefix = unique_prefix()
    m.sh('cp "$(command -v bpfprof)" .; chmod 755 .')
    exporter = Exporter(m, f"owner {prefix} group owner", f"setpriv {user} --bounding-set={caps} "
                        f"--inh-caps={caps} --ambient-caps={caps} ./bpfprof")
    SmallAgent(m, uprobe("pushes"), prefix)
    exporter.await_value("bpfprof_hook_seconds_total", 0, owner=prefix)
    m.sh("./victim pushes 64")
    metrics = exporter.await_value("bpfprof_runs_total", 64, owner=prefix)
    assert metrics.value("bpfprof_time_overhead_seconds_total") > 0
    assert metrics.value("bpfprof_hook_seconds_total") > 0
