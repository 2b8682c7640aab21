/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Every kind of note: its id, its code, its traits and its meaning. A unit test holds the list in
 * bpfprof-results(7) to this one. Define NOTE() before including this.
 */
NOTE(NOTE_ALIAS, "alias", 0, "Another name is the same code, and is counted here.")
NOTE(NOTE_ARG_DIFFERS, "arg_differs", 0, "Argument N is not the Nth parameter in the source.")
NOTE(NOTE_ASSUMED_NOISE, "assumed_noise", 0,
     "Only a mean was saved, so the interval rests on assumed noise.")
NOTE(NOTE_BILLED_TO_CALLER, "billed_to_caller", 0,
     "Its runs and time are in those of the program that it extends.")
NOTE(NOTE_BINARY_DIFFERS, "binary_differs", 0, "The two results are of different binaries.")
NOTE(NOTE_CAPTURE_CUT, "capture_cut", 0, "The capture ends inside a packet.")
NOTE(NOTE_COMMAND_FAILED, "command_failed", 0, "COMMAND failed or was killed.")
NOTE(NOTE_CONTENDED, "contended", 0,
     "Threads waited for each other in the probes, which counts as cost.")
NOTE(NOTE_COPIES, "copies", 0, "A result has several copies of the target, which are summed.")
NOTE(NOTE_COUNT_ONLY, "count_only", 0, "Only its calls are counted.")
NOTE(NOTE_DEAD_COUNTER, "dead_counter", TRAIT_REPEATS_ERROR,
     "The counter opened and never counted, so a threshold fails.")
NOTE(NOTE_DEFAULT_MAP, "default_map", 0,
     "A map that the object leaves to its loader got a default.")
NOTE(NOTE_DEFAULT_TYPE, "default_type", 0, "The program's type, or its kind of socket, is assumed.")
NOTE(NOTE_DETACHED, "detached", 0, "The probes came off before the end.")
NOTE(NOTE_DISTURBED, "disturbed", 0,
     "Other work, or a change of setting, has affected the figures.")
NOTE(NOTE_ESTIMATED_RUNS, "estimated_runs", 0,
     "It did not fit the budget, so its figures are estimated from bursts.")
NOTE(NOTE_EXCLUDES_TAIL_CALL, "excludes_tail_call", 0, "The cost leaves out code that it jumps to.")
NOTE(NOTE_FALLBACK, "fallback", 0, "Why the preferred method or metric was not used.")
NOTE(NOTE_FEW_SAMPLES, "few_samples", 0, "The estimate rests on few samples.")
NOTE(NOTE_FILE_CHANGED, "file_changed", TRAIT_GAP,
     "A probed file was written, replaced or removed.")
NOTE(NOTE_GAP, "gap", 0, "The probes were off for a moment while the program was idle.")
NOTE(NOTE_HOOK_NOT_MEASURED, "hook_not_measured", TRAIT_OF_HOOK,
     "What it costs to reach the program is unknown.")
NOTE(NOTE_HOST_DIFFERS, "host_differs", 0,
     "The two results are of different hosts, CPUs or architectures.")
NOTE(NOTE_HOT, "hot", 0, "Only some runs were measured, so costs are estimates. run_cnt is exact.")
NOTE(NOTE_IFUNC, "ifunc", 0, "It is one of the implementations that the loader chooses from.")
NOTE(NOTE_IMPLAUSIBLE, "implausible", TRAIT_REPEATS_ERROR,
     "The figure was impossible, so the row has an error in its place.")
NOTE(NOTE_INCLUDES_TAIL_CALLS, "includes_tail_calls", 0,
     "The cost includes the programs that it tail-calls.")
NOTE(NOTE_INCONCLUSIVE, "inconclusive", 0,
     "The change is past the threshold, but within the noise.")
NOTE(NOTE_INLINED, "inlined", 0, "It is also inlined, and those calls are not seen.")
NOTE(NOTE_INTERRUPTS_OFF, "interrupts_off", 0,
     "It runs with interrupts off, or may, and no sample is taken there.")
NOTE(NOTE_KERNEL_DIFFERS, "kernel_differs", 0, "The two results are of different kernels.")
NOTE(NOTE_LATE_ATTACH, "late_attach", TRAIT_GAP,
     "A process or a program was found after it began, so early runs may be missing.")
NOTE(NOTE_MANY_LINKS, "many_links", 0,
     "Many processes had probes of their own, which slowed each hit.")
NOTE(NOTE_MANY_RETURNS, "many_returns", 0, "It returned more different values than by_ret lists.")
NOTE(NOTE_MAP_CHANGED, "map_changed", 0, "A map's helpers do other work, which counts do not see.")
NOTE(NOTE_MAPS_RESET, "maps_reset", 0, "Each pass started from the maps as setup left them.")
NOTE(NOTE_MAY_VARY, "may_vary", 0, "The counts depend on more than the input, such as the clock.")
NOTE(NOTE_METHOD_DIFFERS, "method_differs", 0,
     "The two results were measured by different methods.")
NOTE(NOTE_MISSED_PROCESS, "missed_process", TRAIT_GAP,
     "A process was never probed, so its calls are missing.")
NOTE(NOTE_NEAR_OVERHEAD, "near_overhead", TRAIT_OF_METRIC,
     "The cost is too small to tell from the probes' own.")
NOTE(NOTE_NESTED, "nested", 0, "It ran inside itself, and an outer run includes the inner ones.")
NOTE(NOTE_NO_BREAKDOWN, "no_breakdown", 0,
     "The method cannot give the histogram or a breakdown that was asked for.")
NOTE(NOTE_NO_BUDGET, "no_budget", 0, "Its method cannot keep to a budget.")
NOTE(NOTE_NO_ENTRY_RUNS, "no_entry_runs", 0, "It ran, but no run of an entry program was counted.")
NOTE(NOTE_NO_INLINES, "no_inlines", 0,
     "The object has no DWARF, which names the inlined functions.")
NOTE(NOTE_NO_INSIDE, "no_inside", TRAIT_GAP, "Some records of a trace lack inside or stack.")
NOTE(NOTE_NO_KERNEL_NAMES, "no_kernel_names", 0, "The kernel gives no names for its functions.")
NOTE(NOTE_NO_LINES, "no_lines", 0, "The program has no line information.")
NOTE(NOTE_NO_RUNS, "no_runs", 0, "Samples of a user function do not count its calls.")
NOTE(NOTE_NO_SAMPLES, "no_samples", 0, "No sample fell in the program.")
NOTE(NOTE_NO_SELF, "no_self", 0, "Callees did not return, so the self cost is unknown.")
NOTE(NOTE_NO_SOURCE, "no_source", 0, "The program has line numbers, but not their text.")
NOTE(NOTE_NO_SPLIT, "no_split", 0, "As no_breakdown, from sampling.")
NOTE(NOTE_NO_STACK_WALK, "no_stack_walk", 0,
     "Samples had no callers, so time in helpers and callees may be missing.")
NOTE(NOTE_NOT_COPIED, "not_copied", 0,
     "A map, variable or tail call is not as in the live program.")
NOTE(NOTE_NOT_COUNTED, "not_counted", TRAIT_REPEATS_ERROR,
     "The program could not be loaded or counted, so a threshold fails.")
NOTE(NOTE_NOT_MEASURED, "not_measured", 0, "A figure is missing.")
NOTE(NOTE_NOT_PATCHED, "not_patched", TRAIT_REPEATS_ERROR, "The function has no patch.")
NOTE(NOTE_OPTIMIZED_LINE, "optimized_line", 0,
     "The compiler may have moved or merged the code of a span's lines.")
NOTE(NOTE_OTHER_CORES, "other_cores", 0,
     "Some kind of core lacks the counter, or could not be calibrated.")
NOTE(NOTE_OUTLIERS, "outliers", 0, "The mean is much higher with the outliers left in.")
NOTE(NOTE_OVER_BUDGET, "over_budget", 0, "Profiling has cost more than the budget.")
NOTE(NOTE_OVERLAPPING_CALLS, "overlapping_calls", TRAIT_OF_METRIC,
     "The total adds up calls that overlap, as in a recursion.")
NOTE(NOTE_OVERLAPPING_SPANS, "overlapping_spans", 0,
     "Runs of a span overlap on a thread, so its ends cannot be paired.")
NOTE(NOTE_PACKETS_CUT, "packets_cut", 0, "Packets were cut to fit a test run.")
NOTE(NOTE_PACKETS_PADDED, "packets_padded", 0,
     "Packets were captured in part, and padded with zeros.")
NOTE(NOTE_PACKETS_SKIPPED, "packets_skipped", 0,
     "Packets that a test run does not take were left out.")
NOTE(NOTE_PARTIAL_BREAKDOWN, "partial_breakdown", 0, "Some calls are missing from a breakdown.")
NOTE(NOTE_PER_ENTRY_RUN, "per_entry_run", 0,
     "The runs are those of the entry program that leads to it.")
NOTE(NOTE_PRINTS, "prints", 0, "The program writes to the kernel's trace buffer.")
NOTE(NOTE_PROBE_DOMINATED, "probe_dominated", TRAIT_OF_METRIC,
     "Its callees' probes cost more than what is left of it.")
NOTE(NOTE_REPLACEMENT, "replacement", 0, "It runs in place of a function of another program.")
NOTE(NOTE_REWRITES_PACKET, "rewrites_packet", 0,
     "The program changes its input, so each run got a fresh copy.")
NOTE(NOTE_RUNS_DIFFER, "runs_differ", 0, "The two results have very different numbers of runs.")
NOTE(NOTE_SAMPLED_SELF, "sampled_self", 0,
     "Under a budget, self time is the CPU time that samples found in its own code.")
NOTE(NOTE_SAMPLES_DROPPED, "samples_dropped", 0,
     "bpfprof fell behind, and the remaining samples are scaled up.")
NOTE(NOTE_SAMPLES_LATE, "samples_late", 0,
     "Samples show less time than the kernel counted: the timer fires late.")
NOTE(NOTE_SAMPLES_MULTIPLEXED, "samples_multiplexed", 0,
     "The PMU was shared, so the samples are scaled up.")
NOTE(NOTE_SAMPLES_THROTTLED, "samples_throttled", 0,
     "The kernel paused sampling, so totals may be too low.")
NOTE(NOTE_SHARED_PROGRAM, "shared_program", 0,
     "It is on other interfaces too, whose runs are in the figures.")
NOTE(NOTE_SKIPPED, "skipped", 0, "The kernel skipped runs that would have nested.")
NOTE(NOTE_SLOW_COUNTER, "slow_counter", 0,
     "Each read of a counter is trapped, which slows the target.")
NOTE(NOTE_SLOWDOWN, "slowdown", 0, "How much CPU time the probes took from the target.")
NOTE(NOTE_SLOWER_VERDICT, "slower_verdict", 0,
     "The runs with one return value have slowed far more than the whole.")
NOTE(NOTE_SLOWS_SYSCALLS, "slows_syscalls", TRAIT_OF_HOOK,
     "Its tracepoint slows every system call, also those that it does not match.")
NOTE(NOTE_STACKS_CUT, "stacks_cut", 0,
     "Some sampled stacks were cut short, which the intervals of totals allow for.")
NOTE(NOTE_TAIL_CALL_TARGET, "tail_call_target", TRAIT_UNSEEN_RUNS,
     "Runs that a tail call begins are seen only by sampling.")
NOTE(NOTE_TIME_ELSEWHERE, "time_elsewhere", 0, "Most samples were under no selected function.")
NOTE(NOTE_UNCOUNTED_STAGE, "uncounted_stage", 0, "Why a tail callee has no runs of its own.")
NOTE(NOTE_UNLOADED, "unloaded", 0, "The program was unloaded during the run.")
NOTE(NOTE_UNREADABLE_ARG, "unreadable_arg", 0, "An argument is in no place that a probe can read.")
NOTE(NOTE_UNREADABLE_PROGRAMS, "unreadable_programs", 0,
     "Programs that could not be opened are left out.")
NOTE(NOTE_VERDICT_VARIES, "verdict_varies", 0, "One input got different verdicts over time.")
NOTE(NOTE_VERDICTS_DIFFER, "verdicts_differ", 0,
     "The two programs return different values for some inputs.")
NOTE(NOTE_WITHIN_FULL, "within_full", 0,
     "Too many calls were open at once, so the runs inside some are missing.")
NOTE(NOTE_WITHIN_OPEN, "within_open", 0,
     "The end of a call was not seen, so later runs may count as inside it.")
NOTE(NOTE_ZERO_CONSTANTS, "zero_constants", 0, "Constants that a loader may fill in are all zero.")
#undef NOTE
