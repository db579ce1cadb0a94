local testing = require "runnel.testing"

describe("customers", function()
  local function run(source, file)
    return (testing.pipeline("pipeline.lua", { [source] = { file = file } }, { now = 1709769600000 }))
  end

  it("keeps a stack trace in one record, under the customer of its host", function()
    local records = run("glassfish", "logs/web1/server.log").java_avro
    assert.equal(3, #records)
    assert.equal("SEVERE", records[2]["layout.loglevel"])
    assert.matches("^Payment failed\n.*Caused by: ", records[2]["layout.message"])
    assert.equal("out/java/customer=shop/dt=2024-03-05", records[2]._path)
    assert.equal("out/java/customer=shop/dt=2024-03-06", records[3]._path)
  end)

  it("keeps a line that is not a request, in the Unknown day", function()
    local records = run("apache", "logs/web1/access.log").apache_avro
    assert.equal(502, records[2]["layout.statuscode"])
    assert.equal("this line is not a request", records[3]._raw)
    assert.equal("out/apache/customer=shop/dt=Unknown", records[3]._path)
  end)

  it("finds the customer of a relayed syslog line by the host in its text", function()
    local records = run("syslog", "logs/relay/syslog").syslog_avro
    assert.same({ "shop", "blog", "UNKNOWN" }, { records[1].customer, records[2].customer, records[3].customer })
  end)
end)
