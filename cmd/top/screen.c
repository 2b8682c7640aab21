// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "top/screen.h"

#include <curses.h>
#include <langinfo.h>
#include <signal.h>
#include <termios.h>

#include "top/ui.h"

/* Last: its macros take names such as `columns`. */
#include <term.h>

#define ESCAPE_DELAY_MS 50

/* Those that end the process and that the event loop does not see. */
static const int fatal_signals[] = { SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGSEGV, SIGSYS };

static const struct {
	attr_t attributes;
	short colour; /* or -1 */
} looks[STYLE_COUNT] = {
	[STYLE_PLAIN] = { A_NORMAL, -1 },
	[STYLE_BOLD] = { A_BOLD, -1 },
	[STYLE_FAINT] = { A_DIM, -1 },
	[STYLE_HEADING] = { A_BOLD | A_UNDERLINE, -1 },
	[STYLE_SELECTED] = { A_REVERSE, COLOR_CYAN },
	[STYLE_WARNING] = { A_NORMAL, COLOR_YELLOW },
	[STYLE_CHART] = { A_NORMAL, COLOR_GREEN },
};

/* There is one terminal, and signal and exit handlers must find it. */
static struct {
	SCREEN *screen;
	bool colour;
	enum log_level level;
	struct termios modes;
	char leave[256]; /* what endwin() would write */
	struct sigaction actions[ARRAY_SIZE(fatal_signals)];
} terminal;

static void on_fatal_signal(int number)
{
	ssize_t written __attribute__((unused)) =
		write(STDOUT_FILENO, terminal.leave, strlen(terminal.leave));

	tcsetattr(STDIN_FILENO, TCSANOW, &terminal.modes);
	for (size_t i = 0; i < ARRAY_SIZE(fatal_signals); i++)
		sigaction(fatal_signals[i], &terminal.actions[i], NULL);
	raise(number);
}

/* Only a lack of memory exits with the screen up, and its message goes with the screen. */
static void on_exit_early(void)
{
	if (!terminal.screen)
		return;
	screen_close();
	log_error("%s", log_last_error());
}

/* NULL if the terminal lacks it. */
static const char *capability(const char *name)
{
	const char *text = tigetstr(name);

	return (intptr_t)text == -1 ? NULL : text;
}

static void prepare_for_the_worst(void)
{
	static const char *const names[] = { "sgr0", "cnorm", "rmkx", "rmcup" };
	size_t length = 0;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		const char *text = capability(names[i]) ?: "";

		/* "$<" begins a delay, which is not for the terminal to see. */
		if (!strstr(text, "$<") && length + strlen(text) < sizeof(terminal.leave))
			length = stpcpy(terminal.leave + length, text) - terminal.leave;
	}
	for (size_t i = 0; i < ARRAY_SIZE(fatal_signals); i++) {
		sigaction(fatal_signals[i], NULL, &terminal.actions[i]);
		if (terminal.actions[i].sa_handler != SIG_IGN)
			signal(fatal_signals[i], on_fatal_signal);
	}
	atexit(on_exit_early);
}

/* Asked first, since newterm() takes a dumb terminal, and leaks on an unknown one. */
static bool can_place_cursor(void)
{
	int status;
	bool can;

	if (setupterm(NULL, STDOUT_FILENO, &status) != OK)
		return false;
	can = capability("cup") != NULL;
	del_curterm(cur_term);
	return can;
}

bool screen_open(bool colour)
{
	if (tcgetattr(STDIN_FILENO, &terminal.modes) || !can_place_cursor())
		return false;
	terminal.screen = newterm(NULL, stdout, stdin);
	if (!terminal.screen)
		return false;
	terminal.level = log_set_level(LOG_SILENT);
	prepare_for_the_worst();
	cbreak();
	noecho();
	keypad(stdscr, TRUE);
	nodelay(stdscr, TRUE);
	set_escdelay(ESCAPE_DELAY_MS);
	curs_set(0);
	terminal.colour =
		colour && has_colors() && start_color() == OK && use_default_colors() == OK;
	for (short style = 1; terminal.colour && style < STYLE_COUNT; style++)
		init_pair(style, looks[style].colour, -1);
	return true;
}

void screen_close(void)
{
	endwin();
	delscreen(take_ptr(terminal.screen));
	for (size_t i = 0; i < ARRAY_SIZE(fatal_signals); i++)
		sigaction(fatal_signals[i], &terminal.actions[i], NULL);
	/* ncurses leaves its handlers behind. */
	signal(SIGTSTP, SIG_DFL);
	signal(SIGWINCH, SIG_DFL);
	log_set_level(terminal.level);
}

struct canvas screen_canvas(void)
{
	return (struct canvas){ .height = LINES,
				.width = COLS,
				.unicode = !strcmp(nl_langinfo(CODESET), "UTF-8") };
}

void screen_show(const struct canvas *canvas)
{
	erase();
	vec_for(piece, &canvas->pieces) {
		attr_set(looks[piece->style].attributes, terminal.colour ? piece->style : 0, NULL);
		mvaddstr(piece->y, piece->x, piece->text);
	}
	refresh();
}

int screen_key(void)
{
	static const int keys[][2] = {
		{ KEY_UP, UI_UP },	   { KEY_DOWN, UI_DOWN },
		{ KEY_LEFT, UI_LEFT },	   { KEY_RIGHT, UI_RIGHT },
		{ KEY_PPAGE, UI_PAGE_UP }, { KEY_NPAGE, UI_PAGE_DOWN },
		{ KEY_HOME, UI_HOME },	   { KEY_END, UI_END },
		{ KEY_F(1), UI_HELP },	   { KEY_ENTER, UI_ENTER },
		{ '\r', UI_ENTER },	   { KEY_BACKSPACE, UI_BACKSPACE },
		{ '\b', UI_BACKSPACE },	   { KEY_F(10), SCREEN_QUIT },
	};
	int key;

	while ((key = getch()) != ERR) {
		for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
			if (key == keys[i][0])
				return keys[i][1];
		}
		if (key == '\f')
			clearok(curscr, TRUE);
		else if (key < KEY_CODE_YES)
			return key;
	}
	return SCREEN_NO_KEY;
}
