---Checks and completes the options of the sinks that upload finished files.
local net = require "runnel.net"
local webhdfs = require "runnel.webhdfs"

local remote = {}

---Gives `path` a slash at each end, and sets `base` to its folders that hold no escape.
---@param options table
local function split_path(options)
  local path = ("/" .. options.path .. "/"):gsub("/+", "/")
  local fixed = path:gsub("%%{[^}]*}", "x")
  if fixed:find "[%c:;+]" or fixed:find "%%[%%cz]" or options.prefix:find "[:;+]" then
    error("Hadoop refuses or mangles : ; + and % in names, so path and prefix cannot hold them, nor %c or %z", 0)
  elseif fixed:find "/%.%.?/" then
    error("path cannot hold . or .. as a folder", 0)
  end
  options.path, options.base, options.for_server = path, path:match "^[^%%]*/", true
end

---@param options table
---@return table options
function remote.hdfs(options)
  if not options.path:find "^/[^/]" and options.path ~= "/" then
    error('path must start at the root of HDFS, as in "/logs/%Y-%m-%d"; the server goes in url', 0)
  end
  for _, name in ipairs { "file_mode", "folder_mode" } do
    if not options[name]:find "^[01]?[0-7][0-7][0-7]$" then
      error(name .. ' must be three octal digits, such as "750"', 0)
    end
  end
  split_path(options)
  return webhdfs.resolve(options)
end

---@param options table
---@return string
local function bucket_url(options)
  local url, bucket = options.url and options.url:gsub("/+$", ""), options.bucket
  if url and url:find("?", 1, true) then
    error("url cannot hold a query", 0)
  elseif not bucket and url and url:find "//.*/" then
    return url
  elseif not (bucket or ""):find "^%w[%w._-]*$" then
    error('bucket must be the name of a bucket, such as "logs"; folders go in path', 0)
  elseif url then
    return url .. "/" .. bucket
  end
  local region = options.auth.aws.region
  local host = ("s3.%s.amazonaws.com%s"):format(region, region:find "^cn%-" and ".cn" or "")
  -- Amazon's certificate does not cover a host name with a further dot in it.
  return bucket:find "^[%l%d-]+$" and ("https://%s.%s"):format(bucket, host) or ("https://%s/%s"):format(host, bucket)
end

---@param options table
---@return table options
function remote.s3(options)
  if options.path:find "^%w+://" then
    error('path is the part after the bucket, as in bucket = "logs", path = "web/%Y-%m-%d"', 0)
  elseif options.roll.size == 0 or options.roll.size > 2 ^ 32 then
    error('each file is sent in one request, so roll.size cannot be 0 or over "4GiB"', 0)
  end
  split_path(options)
  options.auth.aws = options.auth.aws or { service = "s3" }
  net.resolve(options)
  options.url = bucket_url(options)
  return options
end

return remote
