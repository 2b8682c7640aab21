# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The three shells complete through their real completion systems."""

import pytest

import subjects


def bash(m, line):
    m.put("drive", 'source ./script; COMP_LINE=$1; COMP_POINT=${#1}; _bpfprof; '
                   'printf "%s\\n" "${COMPREPLY[@]}"')
    return m.sh(f"bpfprof completion bash >script; bash drive '{line}'").out.split()


def fish(m, line):
    out = m.sh(f"""bpfprof completion fish >script
                   HOME=. fish --no-config -c 'source script; complete -C "{line}"'""").out
    return [candidate.split("\t")[0] for candidate in out.splitlines()]


def zsh(m, line):
    """zsh completes only on a terminal. A binding prints the line once Tab has changed it."""
    m.put("rc", """fpath=($PWD $fpath); autoload -U compinit; compinit -u -D
                   show() { print -r -- $BUFFER >completed; exit }
                   zle -N show; bindkey '^T' show; PS1=ready\\$((6*7)); setopt prompt_subst""")
    m.put("drive", """zmodload zsh/zpty; zpty shell zsh -f; zpty -w shell 'source ./rc'
                      zpty -r shell out '*ready42*'; zpty -wn shell "$1"$'\\t\\x14'
                      while zpty -r shell out; do :; done""")
    m.sh(f"bpfprof completion zsh >_bpfprof; TERM=xterm zsh -f drive '{line}'")
    return m.read("completed").split()[-1:]


@pytest.mark.parametrize("shell", [bash, fish, zsh])
def test_completion(m, shell):
    subjects.program(m)
    for line, word in [("bpfprof upr", "uprobe"), ("bpfprof -j prog ann", "annotate"),
                       ("bpfprof prog profile all by_r", "by_ret"),
                       ("bpfprof prog profile all context_s", "context_switches"),
                       ("bpfprof prog profile all method st", "stats"),
                       ("bpfprof prog annotate --format s", "svg"),
                       ("bpfprof prog profile name xdp_filte", "xdp_filter")]:
        assert word in shell(m, line), line


def test_live_ids_are_offered_and_other_commands_keywords_are_not(m):
    prog_id = subjects.program(m).profile.split()[3]
    assert prog_id in bash(m, "bpfprof prog profile id ")
    assert bash(m, "bpfprof uprobe profile e") == ["except", "exit", "every", "emulation_faults"]
