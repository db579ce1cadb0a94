---Replaces `next` and `pairs` with versions that LuaJIT compiles as ordinary calls.
---
---It has a special form for a loop over the built-in `next`, and compiled code in that form can skip
---entries: Debian 12's build drops members of nested tables, and LuaJIT's issues 827 and 1510 report
---the like in others. Any other iterator keeps a loop out of that form.
local builtin_next, builtin_pairs = next, pairs

---@param from table
---@param key? any
---@return any key
---@return any value
local function plain_next(from, key)
  return builtin_next(from, key)
end

---@param from any
---@return function iterator
---@return any from
---@return any first
local function plain_pairs(from)
  local iterator, subject, first = builtin_pairs(from)
  return iterator == builtin_next and plain_next or iterator, subject, first
end

rawset(_G, "next", plain_next)
rawset(_G, "pairs", plain_pairs)
