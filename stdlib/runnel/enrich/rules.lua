---Reading rule files as editors and spreadsheets save them.
local step = require "runnel.step"

local rules = {}

local NO_BREAK_SPACE = "\194\160"

---@param text string
---@return string
function rules.trim(text)
  return text:match("^.*%S", text:find "%S" or 1) or ""
end

---@param path string
---@return string  with plain spaces, and "\n" at the end of every line
local function read(path)
  return step.read_file(path):gsub("\r\n?", "\n"):gsub(NO_BREAK_SPACE, " ") .. "\n"
end

---@param path string
---@param number integer  of the line
---@param problem string  a format
---@param ... any
function rules.refuse(path, number, problem, ...)
  error(("%s:%d: %s"):format(path, number, problem:format(...)), 0)
end

---An empty file is what an editor or a copy leaves for a moment, so it must not go live.
---@param path string
---@param example string
function rules.refuse_empty(path, example)
  error(("%s has no rules, which is how a half-saved file looks; it needs %s"):format(path, example), 0)
end

---Iterates over the numbers and trimmed text of the lines that are neither blank nor comments.
---@param path string
---@return fun(): integer?, string
function rules.lines(path)
  local next_line, number = read(path):gmatch "([^\n]*)\n", 0
  return function()
    for line in next_line do
      number, line = number + 1, rules.trim(line)
      if line:find "^[^#]" then
        return number, line
      end
    end
    return nil, ""
  end
end

---@param text string
---@param at integer
---@param delimiter string
---@return string? cell  nil if its quotes are wrong
---@return integer stop  where the delimiter or newline after it is
local function read_cell(text, at, delimiter)
  local ending = "[%" .. delimiter .. "\n]"
  local opened = text:match('^ *"()', at)
  if not opened then
    local stop = text:find(ending, at) --[[@as integer]]
    return rules.trim(text:sub(at, stop - 1)), stop
  end
  local closed = text:find('"', opened, true)
  while closed and text:sub(closed + 1, closed + 1) == '"' do
    closed = text:find('"', closed + 2, true)
  end
  local stop = closed and text:match("^ *()" .. ending, closed + 1)
  return stop and rules.trim((text:sub(opened, closed - 1):gsub('""', '"'))), stop
end

---The rows of a CSV file that hold anything. The first line that has a comma, semicolon, tab or bar
---outside quotes says which of them divides the cells.
---@param path string
---@return fun(): integer?, string[]  the line's number and its cells
function rules.rows(path)
  local text, at, number = read(path), 1, 1
  local delimiter
  return function()
    while at <= #text do
      local first, line, cells = number, text:match("^[^\n]*", at), {}
      local stop = at + #line
      if line:find "^sep=%p$" then -- a spreadsheet's hint
        delimiter = line:sub(-1)
      elseif line:find "^%s*[^%s#]" then
        delimiter = delimiter or line:gsub('"[^"]*"', ""):match "[,;\t|]"
        stop = at - 1
        repeat
          local cell
          cell, stop = read_cell(text, stop + 1, delimiter or ",")
          if not cell then
            rules.refuse(path, first, 'a quoted cell does not end at its closing quote; write a quote in it as ""')
          end
          cells[#cells + 1] = cell
        until text:sub(stop, stop) == "\n"
      end
      at, number = stop + 1, number + select(2, text:sub(at, stop):gsub("\n", ""))
      if table.concat(cells) ~= "" then
        return first, cells
      end
    end
    return nil, {}
  end
end

return rules
