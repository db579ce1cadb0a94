---For parsers that compile a format to a regular expression.
local shape = {}

---For each time directive: what it matches, and the fewest bytes that it takes.
local DIRECTIVES = {}
for letters, each in pairs {
  Y = { [[\d{4}]], 4 },
  ymdHIMS = { [[\d\d]], 2 },
  nekl = { [[ ?\d\d?]], 1 },
  j = { [[\d{1,3}]], 1 },
  fsELNt = { [[\d{1,19}]], 1 },
  aAbBh = { [[[^\s\d]{1,32}?]], 2 },
  p = { "[AaPp][Mm]", 2 },
  zZ = { [[(?:[A-Za-z]{0,3}[+-]\d\d?(?::?\d\d)?|[A-Za-z]{1,6})]], 1 },
  F = { [[\d{4}-\d\d-\d\d]], 10 },
  T = { [[\d\d:\d\d:\d\d]], 8 },
  R = { [[\d\d:\d\d]], 5 },
  D = { [[\d\d/\d\d/\d\d]], 8 },
  c = { [[\w{3} \w{3} [ \d]?\d \d\d:\d\d:\d\d \d{4}]], #"Sat Jan 1 00:00:00 2000" },
  ["+"] = {
    [[\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d{1,12})?(?:Z|[+-]\d\d(?::?\d\d)?)??]],
    #"2000-01-01 00:00:00",
  },
} do
  for letter in letters:gmatch "." do
    DIRECTIVES[letter] = each
  end
end

---@param text string
---@return string regex  matches just that text
function shape.literal(text)
  return (text:gsub("%p", "\\%0"))
end

---@param format string  in % directives
---@return string regex
---@return integer fewest_bytes
function shape.time(format)
  local parts, fewest, at = {}, 0, 1
  while at <= #format do
    local letter, after = format:match("^%%[%d:]?([%a+])()", at)
    local char = format:sub(at, at)
    local each = letter and (DIRECTIVES[letter] or { ".{1,32}?", 1 })
      or { char:find "[.,]" and "[.,]" or shape.literal(char), 1 }
    parts[#parts + 1], fewest, at = each[1], fewest + each[2], after or at + (char == "%" and 2 or 1)
  end
  return table.concat(parts), fewest
end

---Adds a literal to a list of literals and values, so that no two strings are neighbours.
---@param items table
---@param text string
function shape.add_literal(items, text)
  if type(items[#items]) == "string" then
    items[#items] = items[#items] .. text
  elseif text ~= "" then
    items[#items + 1] = text
  end
end

---Removes the white space that ends the literal at `last`, and the literal if that is all it holds.
---@param items table
---@param last integer
function shape.trim_literal(items, last)
  if type(items[last]) == "string" then
    items[last] = items[last]:match "^.*%S" or ""
    if items[last] == "" then
      table.remove(items, last)
    end
  end
end

---Joins part of a time to a time that ends the list, or that only a literal follows.
---@param items table  in which a time has a `format`
---@param format string
---@return boolean joined
function shape.join_time(items, format)
  local between = type(items[#items]) == "string"
  local earlier = items[#items - (between and 1 or 0)]
  if not (earlier and earlier.shape == "time") then
    return false
  end
  earlier.format = earlier.format .. (between and table.remove(items):gsub("%%", "%%%%") or "") .. format
  return true
end

return shape
