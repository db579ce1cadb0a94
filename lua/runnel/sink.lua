---Where events go.
local component = require "runnel.component"
local format = require "runnel.format"
local graph = require "runnel.graph"
local net = require "runnel.net"
local remote = require "runnel.remote"
local stream = require "runnel.stream"
local webhdfs = require "runnel.webhdfs"

local sink = {}

---@type table<string, runnel.Option>
local shared = {
  format = { name = "format", type = "any", help = "format.json() if absent" },
  compression = { name = "compression", type = "string", one_of = { "none", "gzip", "zstd" }, help = "of each file" },
  zone = { name = "zone", type = "string", default = "UTC", help = "the zone of the time escapes in path" },
  round = { name = "round", type = "duration", help = "round the time in path down to a multiple of this" },
  max_open = { name = "max_open", type = "integer", default = 2048, min = 1, help = "the most files open at once" },
  prefix = { name = "prefix", type = "string", default = "events", help = "how the files' names start" },
  sort = { name = "sort", type = "list", of = { type = "string" }, help = "the fields by which each file is ordered" },
  roll = {
    name = "roll",
    type = "table",
    default = {},
    help = "when a file is finished: at the first of these; 0 turns one off",
    options = {
      { name = "size", type = "size", default = "128MiB", help = "its size as stored" },
      { name = "events", type = "integer", default = 0, min = 0, help = "the events in it" },
      { name = "age", type = "duration", default = "5m", help = "the time since its first event" },
      { name = "idle", type = "duration", default = "1m", help = "the time since its last event" },
    },
  },
  uploads = { name = "uploads", type = "integer", default = 4, min = 1, max = 32, help = "the most uploads at once" },
  channel = {
    name = "channel",
    type = "table",
    default = {},
    help = "the limits on events that wait for this sink",
    options = {
      { name = "memory", type = "size", default = "4MiB", help = "beyond this they go to disk" },
      { name = "disk", type = "size", default = "8GiB", min = 1, help = "beyond this the channel is full" },
      {
        name = "when_full",
        type = "string",
        default = "pause",
        one_of = { "pause", "drop" },
        help = "pause the sources, or drop and count this sink's new events",
      },
    },
  },
}

---@param options table
---@return table
local function with_format(options)
  local name = stream.constructors[options.format]
  if name then
    error(("format was given %s itself; call it, as in %s()"):format(name, name), 0)
  elseif options.format ~= nil and getmetatable(options.format) ~= component.Format then
    error("format must be format.text(), format.json() or format.avro()", 0)
  end
  options.format = options.format or format.json()
  if options.path and options.path:gsub("%%%%", ""):find("%%%a") then
    graph.note("times in paths are in " .. options.zone)
  end
  return options
end

---@param options table
---@return table
local function with_finished_files(options)
  if not options.prefix:find("^[^._/%%%c][^/%%%c]*$") or #options.prefix > 150 then
    error("prefix must be a short, plain name that does not start with . or _; put escapes in path", 0)
  elseif options.sort and options.sort[1] and (options.roll.size == 0 or options.roll.size > 2 ^ 31) then
    error('with sort, roll.size bounds the memory for sorting; it cannot be 0 or over "2GiB"', 0)
  end
  return with_format(options)
end

sink.file = component.sink {
  name = "sink.file",
  help = "Appends to a file.",
  options = {
    { name = "path", type = "template", required = true, help = "the file; may hold %{field} and time escapes" },
    shared.format,
    shared.compression,
    shared.zone,
    shared.round,
    shared.max_open,
    shared.channel,
  },
  build = function(options)
    if options.path:find("/$") then
      error("path must name a file; to fill a folder, use sink.directory", 0)
    end
    options.compression = options.compression or ({ gz = "gzip", zst = "zstd" })[options.path:match("%.(%a+)$")]
    return with_format(options)
  end,
}

sink.directory = component.sink {
  name = "sink.directory",
  help = "Publishes finished files in a folder.",
  options = {
    { name = "path", type = "template", required = true, help = "the folder; may hold %{field} and time escapes" },
    shared.format,
    shared.compression,
    shared.prefix,
    shared.sort,
    shared.roll,
    shared.zone,
    shared.round,
    shared.max_open,
    shared.channel,
  },
  build = with_finished_files,
}

sink.hdfs = component.sink {
  name = "sink.hdfs",
  help = "Publishes finished files in HDFS, through WebHDFS.",
  options = webhdfs.with {
    { name = "url", type = "list", of = { type = "string" }, required = true, help = "each NameNode, or a gateway" },
    { name = "path", type = "string", required = true, help = "the folder; may hold %{field} and time escapes" },
    shared.format,
    shared.compression,
    shared.prefix,
    shared.sort,
    shared.roll,
    shared.zone,
    shared.round,
    shared.max_open,
    shared.uploads,
    { name = "file_mode", type = "string", default = "644", help = "the permissions of files, in octal" },
    { name = "folder_mode", type = "string", default = "755", help = "the permissions of the folders that it makes" },
    { name = "replication", type = "integer", min = 1, max = 512, help = "the cluster's default if absent" },
    shared.channel,
  },
  build = function(options)
    return with_finished_files(remote.hdfs(options))
  end,
}

sink.s3 = component.sink {
  name = "sink.s3",
  help = "Publishes finished files in an S3 bucket.",
  options = net.with {
    { name = "bucket", type = "string", help = "required, unless url ends in it" },
    { name = "url", type = "string", help = "the endpoint; Amazon's for the region if absent" },
    { name = "path", type = "string", default = "/", help = "how keys start; may hold %{field} and time escapes" },
    shared.format,
    shared.compression,
    shared.prefix,
    shared.sort,
    shared.roll,
    shared.zone,
    shared.round,
    shared.max_open,
    shared.uploads,
    shared.channel,
  },
  build = function(options)
    return with_finished_files(remote.s3(options))
  end,
}

local requests = require("runnel.sink.requests")(shared, with_format)
sink.elasticsearch, sink.http = requests.elasticsearch, requests.http

sink.stdout = component.sink {
  name = "sink.stdout",
  help = "Writes to standard output.",
  options = { shared.format, shared.compression, shared.channel },
  build = with_format,
}

sink.null = component.sink {
  name = "sink.null",
  help = "Discards events.",
  options = { shared.channel },
}

return sink
