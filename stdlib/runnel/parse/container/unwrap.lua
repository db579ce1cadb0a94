---Reads one line that a container runtime wrote.
local cjson = require "cjson"
local time = require "runnel.time"

local BRACE, NEWLINE, RETURN, FULL, PARTIAL, SPACE, TAB = ("{\n\rFP \t"):byte(1, 7)
local OPENING, MIDDLE = '{"log":"', '\\n","stream":"%s","time":"'
local MIDDLES = { [MIDDLE:format "stdout"] = "stdout", [MIDDLE:format "stderr"] = "stderr" }
local MIDDLE_LENGTH = #MIDDLE:format "stdout"

---"2024-03-05T14:07:09.250000000Z stdout F text", where P in place of F marks a fragment.
---@param line string
---@return string? text
---@return string? stream
---@return string? stamp
---@return boolean? ends
local function read_cri(line)
  local gap = line:find(" ", 1, true)
  local stream = gap and line:sub(gap + 1, gap + 6)
  if (stream ~= "stdout" and stream ~= "stderr") or line:sub(gap + 7, gap + 7) ~= " " then
    return nil
  end
  local tag, tags_end = line:byte(gap + 8), line:find(" ", gap + 8, true) or #line + 1
  if (tag ~= FULL and tag ~= PARTIAL) or (tags_end > gap + 9 and line:sub(gap + 9, gap + 9) ~= ":") then
    return nil
  end
  return line:sub(tags_end + 1), stream, line:sub(1, gap - 1), tag == FULL
end

---'{"log":"text\n","stream":"stdout","time":"2024-03-05T14:07:09.25Z"}', where a fragment has no "\n".
---@param line string
---@return string? text
---@return string? stream
---@return string? stamp
---@return boolean? ends
local function read_docker(line)
  -- Docker's own layout, with no escape but the last, is cut by position, which LuaJIT compiles.
  local at = line:find("\\", 1, true)
  local stream = at and MIDDLES[line:sub(at, at + MIDDLE_LENGTH - 1)]
  if stream and line:sub(1, #OPENING) == OPENING and line:find('"', #OPENING + 1, true) > at then
    if line:find('"', at + MIDDLE_LENGTH, true) == #line - 1 then
      return line:sub(#OPENING + 1, at - 1), stream, line:sub(at + MIDDLE_LENGTH, -3), true
    end
  end
  local decoded, record = pcall(cjson.decode, line)
  local text = decoded and record.log
  if type(text) ~= "string" or type(record.stream) ~= "string" or type(record.time) ~= "string" then
    return nil
  end
  local ends = text:byte(-1) == NEWLINE
  return ends and text:sub(1, -2) or text, record.stream, record.time, ends
end

---@param line string
---@return string? text  nil if the line is in neither format
---@return any stream
---@return any at  in ms
---@return boolean? ends  false for a fragment that the next line of its stream goes on with
return function(line)
  local text, stream, stamp, ends
  if line:byte(1) == SPACE or line:byte(1) == TAB then
    line = line:match "^[ \t]+(.*)"
  end
  if line:byte(1) == BRACE then
    text, stream, stamp, ends = read_docker(line)
  else
    text, stream, stamp, ends = read_cri(line)
  end
  local at = text and time.parse(stamp --[[@as string]], nil, "UTC")
  if not (text and at and math.abs(at) < 9.2e12) then
    return nil
  end
  return ends and text:byte(-1) == RETURN and text:sub(1, -2) or text, stream, at, ends
end
