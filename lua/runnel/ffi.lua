---The C core, declared from its own headers.
local ffi = require "ffi"
local host = require "runnel.host"

for declarations in host.headers:gmatch("/%* ffi: begin %*/(.-)/%* ffi: end %*/") do
  ffi.cdef(declarations)
end
ffi.cdef "void g_free(void *memory);"

---@type any
local C = ffi.C
return C
