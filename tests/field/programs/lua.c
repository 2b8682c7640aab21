// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* lua FILE [NUMBER]: Debian's static Lua library, which keeps its symbols, behind a small main. */
#include <lua5.4/lauxlib.h>
#include <lua5.4/lualib.h>
#include <stdio.h>

int main(int argc, char **argv)
{
	lua_State *lua = argc > 1 ? luaL_newstate() : NULL;

	if (!lua)
		return 2;
	luaL_openlibs(lua);
	lua_pushstring(lua, argc > 2 ? argv[2] : "1");
	lua_setglobal(lua, "argument");
	if (luaL_dofile(lua, argv[1])) {
		fprintf(stderr, "%s\n", lua_tostring(lua, -1));
		return 1;
	}
	lua_close(lua);
	return 0;
}
