// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "cli/shell.h"

/* The line is split here, because bash's own words break at the colon of BINARY:FUNCTION. */
static const char bash[] =
	"# bash completion for bpfprof\n"
	"_bpfprof()\n"
	"{\n"
	"\tlocal line=${COMP_LINE:0:COMP_POINT} words word\n"
	"\tread -ra words <<<\"$line\"\n"
	"\t[[ $line == *' ' ]] && words+=('')\n"
	"\tCOMPREPLY=()\n"
	"\twhile IFS=$'\\t' read -r word _; do\n"
	"\t\tcase $word in\n"
	"\t\t" SHELL_FILES ") compopt -o default 2>/dev/null ;;\n"
	"\t\t" SHELL_COMMANDS ") mapfile -t COMPREPLY < <(compgen -c -- \"${words[-1]}\") ;;\n"
	"\t\t*) printf -v word %q \"$word\"; COMPREPLY+=(\"$word\") ;;\n"
	"\t\tesac\n"
	"\tdone < <(\"${words[0]}\" completion bash -- \"${words[@]:1}\" 2>/dev/null)\n"
	"\tcase ${COMPREPLY[*]} in *= | *\\[) compopt -o nospace 2>/dev/null ;; esac\n"
	"}\n"
	"complete -F _bpfprof bpfprof\n";

static const char zsh[] =
	"#compdef bpfprof\n"
	"local line\n"
	"local -a found\n"
	"for line in ${(f)\"$($words[1] completion zsh -- \"${(@)words[2,CURRENT-1]}\" \"$PREFIX\" 2>/dev/null)\"}; do\n"
	"\tcase $line in\n"
	"\t" SHELL_FILES ") _files ;;\n"
	"\t" SHELL_COMMANDS ") _command_names -e ;;\n"
	"\t*) found+=(\"${${line//:/\\\\:}/$'\\t'/:}\") ;;\n"
	"\tesac\n"
	"done\n"
	"_describe bpfprof found\n";

static const char fish[] =
	"# fish completion for bpfprof\n"
	"function __bpfprof_complete\n"
	"\tset -l words (commandline -opc)\n"
	"\tset -l partial (commandline -ct)\n"
	"\tfor line in (command $words[1] completion fish -- $words[2..] \"$partial\" 2>/dev/null)\n"
	"\t\tswitch $line\n"
	"\t\tcase " SHELL_FILES "\n"
	"\t\t\t__fish_complete_path \"$partial\"\n"
	"\t\tcase " SHELL_COMMANDS "\n"
	"\t\t\tcomplete -C \"$partial\"\n"
	"\t\tcase '*'\n"
	"\t\t\tprintf '%s\\n' $line\n"
	"\t\tend\n"
	"\tend\n"
	"end\n"
	"complete -c bpfprof -f -a '(__bpfprof_complete)'\n";

const char *const shell_scripts[] = { bash, zsh, fish };
