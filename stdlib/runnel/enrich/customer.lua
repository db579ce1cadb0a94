---Finds an event's customer from its host, by a file of lines such as "shop: web1 web2.example.net".
local event = require "runnel.event"
local metrics = require "runnel.metrics"
local rules = require "runnel.enrich.rules"
local step = require "runnel.step"

local LONGEST_HOST, MOST_SPELLINGS = 255, 10000
local SPACE, DOT, NINE = (" .9"):byte(1, 3)
local EXAMPLE = '"shop: web1 web2.example.net"'

-- What runs for each event tests bytes before it tries a Lua pattern, which LuaJIT cannot compile.

---Spells an IPv6 address with all eight groups and no leading zeros. Other text stays as it is.
---@param host string  in lower case
---@return string
local function full_address(host)
  local address = host:gsub(":(%d%d?%d?)%.(%d%d?%d?)%.(%d%d?%d?)%.(%d%d?%d?)$", function(a, b, c, d)
    return (":%x:%x"):format(a * 256 + b, c * 256 + d)
  end)
  if address:find "[^%x:]" then
    return host
  end
  local _, groups = address:gsub("%x+", "")
  address = address:gsub("::", ":" .. ("0:"):rep(8 - groups), 1):match "^:?(.-):?$"
  return (address:gsub("%f[%x]0+(%x)", "%1"))
end

---@param host string
---@return string  in lower case, with no root dot and no spaces around it
local function normal(host)
  if host:byte() <= SPACE or host:byte(-1) <= SPACE then
    host = rules.trim(host)
  end
  host = (host:byte(-1) == DOT and host:sub(1, -2) or host):lower()
  return host:find(":", 1, true) and full_address(host) or host
end

---@param host string
---@return string
local function first_label(host)
  return host:sub(1, (host:find(".", 1, true) or 0) - 1)
end

---An address has no short name, which would merge unrelated machines.
---@param host string  not empty
---@return boolean
local function is_address(host)
  return host:find(":", 1, true) ~= nil or host:byte() <= NINE and host:find "^[%d.]+$" ~= nil
end

---A customer's name and an IPv6 address may both hold colons, so one that a space follows is preferred.
---@param line string
---@return string? customer
---@return string hosts
local function split_rule(line)
  local customer, hosts = (line .. " "):match "^(.-[^:]):%s(.*)$"
  if not customer then
    customer, hosts = line:match "^([^:]+):(.*)$"
  end
  return customer and rules.trim(customer), hosts
end

---@param path string
---@return table<string, string> customers  by host
local function read_rules(path)
  local customers = {}
  for number, line in rules.lines(path) do
    local customer, hosts = split_rule((line:gsub("%s#.*", "")))
    if not customer then
      rules.refuse(path, number, "expected a customer and a colon; a rule looks like %s", EXAMPLE)
    end
    for host in hosts:gmatch "[^%s,]+" do
      if not host:find "^[%w_:][%w_:.%%-]*$" then
        rules.refuse(path, number, '"%s" is not a host name or address; a rule looks like %s', host, EXAMPLE)
      end
      host = normal(host)
      if customers[host] and customers[host] ~= customer then
        step.note(("%s:%d gives %s to %s, in place of %s"):format(path, number, host, customer, customers[host]))
      end
      customers[host] = customer
    end
  end
  if next(customers) == nil then
    rules.refuse_empty(path, "a line such as " .. EXAMPLE)
  end
  return customers
end

---@param customers table<string, string>
---@return table<string, string|false>  by short name; false where customers share one
local function index_short_names(customers)
  local by_short = {}
  for host, customer in pairs(customers) do
    if not is_address(host) then
      local short = first_label(host)
      by_short[short] = customers[short] or (by_short[short] == nil or by_short[short] == customer) and customer
    end
  end
  return by_short
end

return step.declare {
  name = "enrich.customer",
  help = "Sets the customer that an event's host belongs to. Saving the file reloads it.",
  options = {
    { name = "file", type = "path", required = true, help = 'a file of lines such as "shop: web1 web2.example.net"' },
    { name = "host_field", type = "string", default = "host", help = "the field that holds the host" },
    { name = "field", type = "string", default = "customer", help = "the field to set" },
    { name = "default", type = "string", default = "UNKNOWN", help = "the customer of a host that no rule names" },
  },
  build = function(options)
    local host_of, field, default = event.reader(options.host_field), options.field, options.default
    local customers = read_rules(options.file)
    local by_short = index_short_names(customers)
    local unmatched = metrics.counter { name = "customer_unmatched", label = "host" }

    local spellings, count = {}, 0

    ---Each spelling of an IPv6 address is worked out once, as that is slow.
    ---@return string|false
    local function by_address(host)
      if spellings[host] == nil then
        if count == MOST_SPELLINGS then
          spellings, count = {}, 0
        end
        spellings[host], count = customers[normal(host)] or false, count + 1
      end
      return spellings[host]
    end

    ---@return string|false|nil
    local function look_up(host)
      if type(host) ~= "string" or #host == 0 or #host > LONGEST_HOST then
        return false
      end
      if host:find(":", 1, true) then
        return by_address(host)
      end
      host = normal(host)
      local by_label = by_short[first_label(host)]
      return customers[host] or by_label and not is_address(host) and by_label
    end

    return function(e)
      local host = host_of(e)
      local customer = customers[host] or look_up(host)
      if not customer then
        unmatched:inc(type(host) ~= "table" and host or nil)
      end
      e[field] = customer or default
    end
  end,
}
