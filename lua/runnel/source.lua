---Where events come from. Each constructor returns a stream.
local component = require "runnel.component"
local options = require "runnel.options"
local webhdfs = require "runnel.webhdfs"

local source = {}

---@type runnel.Option
local fields = {
  name = "fields",
  type = "map",
  of = { type = "any" },
  help = "fields to set on every event",
}

---@type runnel.Option
local exclude = {
  name = "exclude",
  type = "list",
  of = { type = "string" },
  help = "patterns of files to leave out; one with no slash is matched against the file's name",
}

---Adds the options of every source that cuts a stream of bytes into events.
---@param own runnel.Option[]
---@return runnel.Option[]
local function with_framing(own)
  own[#own + 1] = fields
  own[#own + 1] = {
    name = "multiline",
    type = "table",
    help = "joins lines into events, by one of start, continues and terminator",
    options = {
      { name = "start", type = "string", help = "a regex that matches the first line of an event" },
      { name = "continues", type = "string", help = "a regex that matches every line of an event but the first" },
      { name = "terminator", type = "string", help = "the text that the last line of an event ends with" },
      { name = "key", type = "string", help = "a regex for what tells interleaved events apart, such as a thread" },
      { name = "join", type = "string", default = "\n", help = "what goes between the lines" },
      { name = "timeout", type = "duration", default = "2s", min = 1, help = "how long to wait for a further line" },
      { name = "max_lines", type = "integer", default = 10000, min = 1, help = "the most lines in one event" },
    },
  }
  own[#own + 1] = {
    name = "encoding",
    type = "string",
    default = "UTF-8",
    help = "the input's encoding, as iconv names it",
  }
  own[#own + 1] = {
    name = "line_timeout",
    type = "duration",
    default = "1m",
    min = 1,
    help = "how long to wait for the rest of a line that has no newline yet",
  }
  return own
end

---@param pattern string
---@return string
local function absolute(pattern)
  return options.check({ { name = "pattern", type = "glob" } }, { pattern = pattern }).pattern
end

---Makes the patterns of `exclude` absolute, except those that are for a name alone.
---@param patterns? string[]
local function anchor(patterns)
  for i, pattern in ipairs(patterns or {}) do
    if patterns and pattern:find("/", 1, true) then
      patterns[i] = absolute(pattern)
    end
  end
end

---Refuses what a shell would understand, but would match nothing here.
---@param path string an absolute pattern
local function check_pattern(path)
  local folder = absolute("."):sub(1, -2)
  local written = path:sub(1, #folder) == folder and path:sub(#folder + 1) or path
  local advice
  if path:sub(-1) == "/" then
    advice = 'paths must name files, but "%s" is a folder; add * to read the files in it'
  elseif written:find("^~[^/]*/") then
    advice = 'paths does not expand the ~ in "%s"; write the folder out, or use os.getenv("HOME")'
  elseif written:gsub("\\.", ""):find("{[^{}]*,[^{}]*}") then
    advice = 'paths does not expand the braces in "%s"; give a list of patterns, or write \\{ for a plain brace'
  end
  if advice then
    error(advice:format(written), 0)
  end
end

---One entry for each pattern, with the source's fields and, over them, its group's.
---@param paths (string|{ paths: string[], fields?: table })[]
---@param shared? table
---@return { path: string, fields: table }[]
local function flatten(paths, shared)
  local patterns = {}
  for _, item in ipairs(paths) do
    local group = type(item) == "table" and item or { paths = { item } }
    local merged = {}
    for _, layer in ipairs { shared or {}, group.fields or {} } do
      for name, value in pairs(layer) do
        merged[name] = value
      end
    end
    for _, path in ipairs(group.paths) do
      check_pattern(path)
      patterns[#patterns + 1] = { path = path, fields = merged }
    end
  end
  return patterns
end

source.tail = component.source {
  name = "source.tail",
  help = "Follows log files through rotation, truncation and compression.",
  options = with_framing {
    {
      name = "paths",
      type = "list",
      required = true,
      help = 'the files to read, such as "/var/log/app/**/*.log", or groups { paths = ..., fields = ... }',
      of = {
        type = "either",
        either = {
          { type = "glob" },
          {
            type = "table",
            options = {
              { name = "paths", type = "list", of = { type = "glob" }, required = true, help = "the group's files" },
              fields,
            },
          },
        },
      },
    },
    exclude,
    {
      name = "from",
      type = "string",
      one_of = { "start", "end" },
      default = "start",
      help = "where to begin in the files that are there on the very first run",
    },
  },
  build = function(given)
    given.patterns = flatten(given.paths, given.fields)
    given.paths, given.fields = nil, nil
    anchor(given.exclude)
    return given
  end,
}

source.stdin = component.source {
  name = "source.stdin",
  help = "Reads standard input until it ends.",
  options = with_framing {},
}

source.avro_file = component.source {
  name = "source.avro_file",
  help = "Reads archived Avro files, local or on HDFS, and restores each event's time and text.",
  options = webhdfs.with {
    {
      name = "paths",
      type = "list",
      of = { type = "string" },
      required = true,
      help = 'the files to read, such as "/logs/dt=2024-03-*/*.avro"',
    },
    exclude,
    fields,
    { name = "raw", type = "string", default = "original", help = "the field that holds each event's text" },
    { name = "reparse", type = "boolean", default = false, help = "keeps only the time and the text, to parse again" },
    { name = "keep", type = "list", of = { type = "string" }, help = "the fields that reparse keeps too" },
    { name = "interval", type = "duration", default = "10s", min = 100, help = "how often to look for new files" },
    { name = "url", type = "list", of = { type = "string" }, help = "the NameNodes or gateway, if paths are on HDFS" },
  },
  build = function(given)
    if given.keep and not given.reparse then
      error("keep goes with reparse = true; without that, every field is kept", 0)
    end
    for i, path in ipairs(given.paths) do
      if path:find "^%a+://" or (given.url and path:sub(1, 1) ~= "/") then
        error(('for HDFS, give url the NameNode\'s address, and start "%s" with /'):format(path), 0)
      end
      given.paths[i] = absolute(path)
      check_pattern(given.paths[i])
    end
    anchor(given.exclude)
    return webhdfs.resolve(given)
  end,
}

return source
