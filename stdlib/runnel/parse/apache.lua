---Access logs. A dissector takes the ordinary line, and a regular expression those with escapes or damage.
local common = require "runnel.parse.common"
local step = require "runnel.step"

local QUOTE_OR_ESCAPE = '"\\'

---@param combined boolean
---@return table attempt
local function dissector(combined)
  local items = {
    { name = "client", without = "\n" }, " ",
    { name = "ident", at_least = 1, absent = "-" }, " ",
    { name = "user", absent = "-", without = QUOTE_OR_ESCAPE }, " [",
    { type = "time", at_least = #"01/Jan/2000:00:00:00 +0000" }, '] "',
    { name = "method", without = QUOTE_OR_ESCAPE }, " ",
    { name = "path", without = QUOTE_OR_ESCAPE }, " ",
    { name = "protocol", starts = "HTTP/", at_least = #"HTTP/1.1", without = " \\" }, '" ',
    { name = "status", type = "integer", at_least = 3, absent = "-" }, " ",
    { name = "bytes", type = "integer", absent = "-", without = " " },
  }
  if combined then
    for _, name in ipairs { "referer", "agent" } do
      items[#items + 1] = ' "'
      items[#items + 1] = { name = name, absent = "-", empty = true, without = QUOTE_OR_ESCAPE }
      items[#items + 1] = '"'
    end
  end
  return { dissect = items }
end

-- A request line that is not a method, a path and perhaps a protocol is kept whole, as it was logged.
local COMMON = [=[^(?<client>\S++) (?<ident>\S++) (?<user>""|(?:[^"\\\[\n]|\\.)+?) \[(?<time>[^\[\]]++)\] "]=]
  .. [[(?:(?<method>[^ "\\]++) (?<path>(?:[^"\\]|\\.)+?) (?<protocol>HTTP/[^ "\\]*+)]]
  .. [[|(?<method>[A-Z]++) (?<path>/[^ "\\]*+)]]
  .. [[|(?<request>(?:[^"\\]++|\\.)*+))" (?<status>\d++|-) (?<bytes>\d++|-)]]

-- Servers and relays cut long lines short, which costs the agent its closing quote.
local REFERER_AND_AGENT = [[ "(?<referer>(?:[^"\\]++|\\.)*+)" "(?<agent>(?:[^"\\]++|\\.?)*+)"?]]

---@param format? string
---@return table attempt
local function expression(format)
  local text, number = { absent = "-", unescape = true }, { type = "integer", absent = "-" }
  local captures = {
    ident = text,
    user = text,
    time = { type = "time" },
    path = { unescape = true },
    request = { absent = "-" },
    status = number,
    bytes = number,
  }
  local ending = ""
  if format ~= "common" then
    captures.referer, captures.agent = text, text
    ending = format and REFERER_AND_AGENT or "(?:" .. REFERER_AND_AGENT .. ")?"
  end
  return { regex = "(?J)" .. COMMON .. ending .. [[\s*+\z]], captures = captures }
end

return step.declare {
  name = "parse.apache",
  help = "Reads access logs in the common and combined formats.",
  options = {
    { name = "format", type = "string", one_of = { "common", "combined" }, help = "the only format to accept" },
    common.field,
  },
  build = function(options)
    local format = options.format
    local attempts = format and { dissector(format == "combined") } or { dissector(true), dissector(false) }
    attempts[#attempts + 1] = expression(format)
    return step.native("match", {
      name = "parse.apache",
      field = options.field,
      mismatch = ("the text is not an access log line in the %s format"):format(format or "common or combined"),
      attempts = attempts,
      time = { formats = { "%d/%b/%Y:%H:%M:%S %z" } },
    })
  end,
}
