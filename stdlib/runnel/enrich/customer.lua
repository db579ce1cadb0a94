---Finds an event's customer from its host, by a file of lines such as "shop: web1 web2.example.net".
local step = require "runnel.step"

local MOST_REMEMBERED, LONGEST_HOST = 10000, 255
local NO_BREAK_SPACE = "\194\160"

---@param host string
---@return string  in lower case, with no root dot
local function normal(host)
  return (host:lower():gsub("%.$", ""))
end

---@param host string
---@return string?  the first label; nil for an address, where that would merge unrelated machines
local function short_name(host)
  if not (host:find "^[%d.]+$" or host:find ":") then
    return host:match "^[^.]+"
  end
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
  return customer and customer:match "^%s*(.*%S)", hosts
end

---@param path string
---@return table<string, string> customers  by host
local function read_rules(path)
  local customers, number = {}, 0
  local function refuse(problem, ...)
    error(("%s:%d: " .. problem .. '; a rule looks like "shop: web1 web2.example.net"'):format(path, number, ...), 0)
  end
  for line in (step.read_file(path):gsub("\r\n?", "\n") .. "\n"):gmatch "(.-)\n" do
    number = number + 1
    line = (" " .. line):gsub(NO_BREAK_SPACE, " "):gsub("%s#.*", "")
    if line:find "%S" then
      local customer, hosts = split_rule(line)
      if not customer then
        refuse "expected a customer and a colon"
      end
      for host in hosts:gmatch "[^%s,]+" do
        if not host:find "^[%w_:][%w_:.%%-]*$" then
          refuse('"%s" is not a host name or address', host)
        end
        host = normal(host)
        if customers[host] and customers[host] ~= customer then
          step.note(("%s:%d gives %s to %s, in place of %s"):format(path, number, host, customer, customers[host]))
        end
        customers[host] = customer
      end
    end
  end
  return customers
end

---@param customers table<string, string>
---@return table<string, string|false>  by short name; false where customers share one
local function index_short_names(customers)
  local by_short = {}
  for host, customer in pairs(customers) do
    local short = short_name(host)
    if short then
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
    local host_field, field, default = options.host_field, options.field, options.default
    local customers = read_rules(options.file)
    local by_short = index_short_names(customers)
    local remembered, count = {}, 0

    local function look_up(host)
      if type(host) ~= "string" or #host > LONGEST_HOST then
        return default
      elseif count == MOST_REMEMBERED then
        remembered, count = {}, 0
      end
      local key = normal(host:match "^%s*(.-)%s*$")
      remembered[host], count = customers[key] or by_short[short_name(key)] or default, count + 1
      return remembered[host]
    end

    return function(e)
      local host = e[host_field]
      e[field] = remembered[host] or look_up(host)
    end
  end,
}
