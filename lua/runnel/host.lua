---What the C core hands to each Lua state.
---@class runnel.Host
---@field headers string  the text of the C headers that hold FFI declarations
---@field call lightuserdata  a struct call
---@field plan lightuserdata  a struct plan
---@field directory string  the working directory
---@field runners table<integer, function[]>  by node: the loop over a batch, and its message handler
local host = debug.getregistry().runnel

return host
