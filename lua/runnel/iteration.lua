---Replaces `next` and `pairs` with versions that LuaJIT does not compile inline.
---
---Its compiled table traversal is not safe to rely on. With Debian 12's build it can skip members of
---nested tables (LuaJIT's issues 827 and 1510 report the like) and crash. Compiled code calls out to
---a C function instead, and the body of the loop is still compiled.
local builtin_next, builtin_pairs = next, pairs
local plain_next = debug.getregistry().runnel.next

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
