local testing = require "runnel.testing"

describe("search", function()
  local documents = testing.pipeline("pipeline.lua", { tail = { file = "logs/shop.log" } }).documents

  it("makes a Logstash document of a line, in the index of its day", function()
    local first = documents[1]
    assert.same({ "disk full", "shop", "log", "web1" },
      { first["@message"], first["@source"], first["@type"], first["@source_host"] })
    assert.same({
      timestamp = "1709647629000", source = "shop", type = "log", host = "web1", level = "WARN",
      environment = "production",
    }, first["@fields"])
    assert.equal("out/logstash-2024.03.05", first._path)
  end)

  it("takes the user from the lines that have one", function()
    assert.equal("ann", documents[2]["@fields"].user)
  end)

  it("keeps a line with too few columns, and says what is wrong", function()
    assert.equal("cut short", documents[4]["@message"])
    assert.matches("parse.field_format", documents[4]._error)
    assert.equal("out/logstash-Unknown", documents[4]._path)
  end)
end)
