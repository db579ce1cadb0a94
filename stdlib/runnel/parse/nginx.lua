---Reads nginx's log_format strings. Variables that httpd has too get the names that parse.apache gives them.
local access = require "runnel.parse.access"
local common = require "runnel.parse.common"
local shape = require "runnel.parse.shape"
local step = require "runnel.step"

local COMBINED = '$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent'
  .. ' "$http_referer" "$http_user_agent"'
local NAMED = { combined = { COMBINED }, main = { COMBINED .. ' "$http_x_forwarded_for"' } }

---@type table<string, runnel.access.Value>
local VALUES = {
  request = { shape = "request" },
  is_args = { shape = "mark" },
  time_local = { shape = "time", format = access.TIME },
  time_iso8601 = { shape = "time", format = "%+" },
  msec = { shape = "time", format = "%s.%f" },
}
for kind, names in pairs {
  client = { remote_addr = "client" },
  user = { remote_user = "user" },
  path = { request_uri = "path", uri = "path", document_uri = "path" },
  query = { args = "query", query_string = "query" },
  list = { proxy_add_x_forwarded_for = "forwarded_for" },
  text = {
    request_method = "method", server_protocol = "protocol", server_name = "server", host = "server",
    server_addr = "server_address",
  },
  float = { request_time = "request_time", gzip_ratio = "gzip_ratio" },
  integer = {
    status = "status", body_bytes_sent = "bytes", bytes_sent = "bytes_sent", request_length = "bytes_received",
    remote_port = "client_port", server_port = "port", pid = "pid", connection = "connection",
    connection_requests = "connection_requests",
  },
} do
  for variable, name in pairs(names) do
    VALUES[variable] = { shape = kind, name = name }
  end
end

---@param variable string
---@return runnel.access.Value
local function value_of(variable)
  if VALUES[variable] then
    return VALUES[variable]
  elseif variable:find "^http_" then
    return access.header(variable:sub(#"http_" + 1))
  end
  -- An upstream variable has a value for each server that was tried.
  return { shape = variable:find "^upstream_" and "list" or "text", name = (variable:gsub("^sent_http_", "sent_")) }
end

local ESCAPES = { ['"'] = '"', ["'"] = "'", ["\\"] = "\\", t = "\t", n = "\n", r = "\r" }

---Joins the quoted strings that the configuration gives a format in.
---@param text string
---@return string
local function unquote(text)
  local at = text:match "^%s*log_format%s+%S+%s+escape=%a+%s+()" or text:match "^%s*log_format%s+%S+%s+()"
    or text:match "^%s*()'"
  if not at then
    return text
  end
  local parts = {}
  while text:find("^['\"]", at) do
    local quote, close = text:sub(at, at), at + 1
    while text:sub(close, close) ~= quote do
      if close > #text then
        error("the format has a quote that is not closed", 0)
      end
      close = close + (text:sub(close, close) == "\\" and 2 or 1)
    end
    parts[#parts + 1], at = text:sub(at + 1, close - 1), text:match("^%s*()", close + 1)
  end
  if not text:find("^;?%s*$", at) then
    error(('expected a quoted part of the format, not "%s"'):format(text:sub(at, at + 30)), 0)
  end
  return table.concat(parts)
end

---@param format string
---@return runnel.access.Format
local function read_format(format)
  format = unquote(format):gsub("\\(.)", ESCAPES):match "^%s*(.*)"
  local items, at = {}, 1
  while at <= #format do
    local variable, after = format:match("^%$([%w_]+)()", at)
    if not variable then
      variable, after = format:match("^%${([%w_]+)}()", at)
    end
    if variable then
      access.add(items, value_of(variable:lower()))
    else
      after = format:match("^.[^$]*()", at)
      shape.add_literal(items, format:sub(at, after - 1))
    end
    at = after
  end
  return items
end

return step.declare {
  name = "parse.nginx",
  help = "Reads nginx access logs in any log_format; the combined and main formats by default.",
  options = {
    { name = "format", type = "string", help = 'a log_format string or whole directive, or "combined" or "main"' },
    common.field,
  },
  build = function(options)
    local format = options.format
    local named = not format and { COMBINED, NAMED.main[1] } or NAMED[format:lower()]
    if not named and not format:find "%$[%w{]" then
      error(('there is no format "%s"; give a log_format string, or choose from combined, main'):format(format), 0)
    end
    return access.parser("parse.nginx", options, read_format, named, "combined or main")
  end,
}
