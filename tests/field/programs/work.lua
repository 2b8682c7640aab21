-- SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
-- Calls, strings, tables, errors and coroutines, `argument` times over.
local function fib(n) return n < 2 and n or fib(n - 1) + fib(n - 2) end

local total = 0
for _ = 1, tonumber(argument) do
  local words = {}
  for i = 1, 60 do words[i] = string.format("%03d", i * 37 % 101) end
  table.sort(words)
  total = total + fib(12) + #table.concat(words, " "):gsub("%d+", string.reverse)
  for i = 1, 7 do total = total + (pcall(error, i) and 0 or 1) end
  for i in coroutine.wrap(function() for i = 1, 5 do coroutine.yield(i) end end) do
    total = total + i
  end
end
print(total)
