---The options of every component that talks to HDFS. A component lists them with `webhdfs.with` and
---calls `webhdfs.resolve` in its `build`; core/net/webhdfs.c reads the result.
local net = require "runnel.net"

local webhdfs = {}

---Returns a component's own options, followed by these and those of runnel.net. `url`, a list of
---strings, is the component's to declare.
---@param own runnel.Option[]
---@return runnel.Option[]
function webhdfs.with(own)
  local all = { unpack(own) }
  for _, option in ipairs {
    { name = "user", type = "string", help = "the Hadoop user; the local one if this, auth and token_file are absent" },
    { name = "proxy_user", type = "string", help = "another user to act for" },
    { name = "token_file", type = "path", help = "holds a delegation token; read again for each request" },
  } do
    all[#all + 1] = option
  end
  return net.with(all)
end

---@param options table
---@return table options
function webhdfs.resolve(options)
  for _, url in ipairs(options.url or {}) do
    if url:find "^hdfs://" or url:find "^s?webhdfs://" then
      error('url must be the HTTP address of the NameNode, such as "http://namenode:9870" (50070 on Hadoop 2)', 0)
    end
  end
  if options.token_file and (options.user or options.proxy_user or options.auth.kerberos) then
    error("a delegation token names its user, so token_file cannot go with user, proxy_user or auth.kerberos", 0)
  end
  return net.resolve(options)
end

return webhdfs
