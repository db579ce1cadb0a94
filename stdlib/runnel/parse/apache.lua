---Reads httpd's LogFormat strings.
local access = require "runnel.parse.access"
local common = require "runnel.parse.common"
local shape = require "runnel.parse.shape"
local step = require "runnel.step"

local COMMON = '%h %l %u %t "%r" %>s %b'
local COMBINED = COMMON .. ' "%{Referer}i" "%{User-Agent}i"'
local TIMINGS = ' %T %D %X "%{Content-Type}o" "%{cookie}n" %I %O'

local NAMED = {
  common = { COMMON },
  combined = { COMBINED },
  combinedio = { COMBINED .. " %I %O" },
  vhost_combined = { "%v:%p " .. COMBINED },
  extended = { COMBINED .. ' %v "%{Host}i"' .. TIMINGS, COMBINED .. " %v" .. TIMINGS },
}

---By letter, or by letter and argument.
---@type table<string, runnel.access.Value>
local VALUES = { r = { shape = "request" } }
for kind, names in pairs {
  client = { h = "client", a = "client" },
  user = { u = "user" },
  path = { U = "path" },
  query = { q = "query" },
  text = {
    A = "server_address", ac = "peer", hc = "peer", f = "filename", H = "protocol", l = "ident", L = "log_id",
    Lc = "connection_log_id", m = "method", Phextid = "thread_id", R = "handler", v = "server", V = "server",
    X = "connection_status",
  },
  integer = {
    b = "bytes", B = "bytes", D = "duration_us", I = "bytes_received", k = "keepalives", O = "bytes_sent", p = "port",
    pcanonical = "port", plocal = "port", premote = "client_port", P = "pid", Ppid = "pid", Ptid = "thread_id",
    s = "status", S = "bytes_transferred", T = "duration_s", Ts = "duration_s", Tms = "duration_ms",
    Tus = "duration_us", ["^FB"] = "first_byte_us",
  },
} do
  for key, name in pairs(names) do
    VALUES[key] = { shape = kind, name = name }
  end
end

---For the directives whose argument names the value.
local PREFIXES = { o = "sent_", C = "cookie_", e = "", n = "", x = "", c = "ssl_", ["^ti"] = "trailer_" }
PREFIXES["^to"] = "sent_trailer_"

local TIMES = { sec = "%s", msec = "%3s", usec = "%6s", msec_frac = "%3f", usec_frac = "%6f" }

---@param items runnel.access.Format
---@param argument string
local function add_time(items, argument)
  argument = argument:gsub("^begin:?", ""):gsub("^end:?", "")
  if argument == "" then
    shape.add_literal(items, "[")
    access.add(items, { shape = "time", format = access.TIME })
    shape.add_literal(items, "]")
    return
  end
  local format = TIMES[argument] or argument
  -- What states a day is a time of its own, and anything less continues the one before it.
  if format:find "%%%d?[sdeFDc]" or not shape.join_time(items, format) then
    access.add(items, { shape = "time", format = format })
  end
end

---@param letter string
---@param argument string
---@return runnel.access.Value?
local function value_of(letter, argument)
  if argument ~= "" and letter == "i" then
    return access.header(argument)
  elseif argument ~= "" and PREFIXES[letter] then
    return { shape = "text", name = PREFIXES[letter] .. access.field_name(argument) }
  end
  return VALUES[letter .. argument]
end

local ESCAPES = { ['"'] = '"', ["\\"] = "\\", t = "\t", n = "\n" }

---@param format string  as in the configuration, with or without the directive around it
---@return string
local function bare(format)
  format = format:match '^%s*LogFormat%s+"(.*)"[^"]*$' or format:match '^%s*"(.*\\".*)"%s*$' or format
  return (format:gsub("\\\r?\n", ""):gsub("\\(.)", ESCAPES):match "^%s*(.*)")
end

---Servers that are given the extended format write it both with and without the Host header.
---@param format string
---@return boolean
local function is_extended(format)
  local folded = format:gsub("%b{}", string.lower):gsub("%s+", " "):gsub(" $", "")
  for _, extended in ipairs(NAMED.extended) do
    if folded == extended:gsub("%b{}", string.lower) then
      return true
    end
  end
  return false
end

---@param format string
---@return runnel.access.Format
local function read_format(format)
  format = bare(format)
  local items, at = {}, 1
  while at <= #format do
    local literal, after = format:match("^([^%%]+)()", at)
    if literal or format:find("^%%%%", at) then
      shape.add_literal(items, literal or "%")
      at = after or at + 2
    else
      local braces, letter_at = format:match("^%%[<>!%d,]*(%b{})[<>]?()", at)
      letter_at = letter_at or format:match("^%%[<>!%d,]*()", at)
      local letter = format:match("^%^%a%a", letter_at) or format:sub(letter_at, letter_at)
      local argument, directive = braces and braces:sub(2, -2) or "", format:sub(at, letter_at + #letter - 1)
      if letter == "t" then
        add_time(items, argument)
      else
        -- Debian's formats give the size as %O alone.
        local only_size = letter == "O" and not format:find "%%[<>]?[bB]"
        access.add(items, value_of(only_size and "b" or letter, argument)
          or error(('the format has "%s", which is not a LogFormat directive'):format(directive), 0))
      end
      at = letter_at + #letter
    end
  end
  return items
end

return step.declare {
  name = "parse.apache",
  help = "Reads access logs in any LogFormat; the common and combined formats by default.",
  options = common.with_time_options {
    {
      name = "format",
      type = "string",
      help = 'a LogFormat string, or "common", "combined", "combinedio", "vhost_combined" or "extended"',
    },
    common.field,
  },
  build = function(options)
    if options.format and is_extended(bare(options.format)) then
      options.format = "extended"
    end
    local format = options.format
    local named = not format and { COMBINED, COMMON } or NAMED[format:lower()]
    if not named and not format:find "%%[^%%]" then
      error(('there is no format "%s"; give a LogFormat string, or choose from common, combined, combinedio, '
        .. "vhost_combined, extended"):format(format), 0)
    end
    return access.parser("parse.apache", options, read_format, named, "common or combined")
  end,
}
