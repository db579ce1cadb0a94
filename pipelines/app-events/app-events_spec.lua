local testing = require "runnel.testing"

describe("app-events", function()
  local function folders_for(input)
    local folders = {}
    for i, e in ipairs(testing.pipeline("pipeline.lua", { tail = input }).archive) do
      folders[i] = e._path
    end
    return folders
  end

  it("files a start under its day in Shanghai, and a cut-off line under Unknown", function()
    assert.same({ "out/start/dt=2024-03-06", "out/start/dt=2024-03-05", "out/start/dt=Unknown" },
      folders_for { file = "logs/start/app.log" })
  end)

  it("files a list of events under the day of its first, and an empty list under Unknown", function()
    assert.same({ "out/event/dt=2024-03-05", "out/event/dt=Unknown" }, folders_for { file = "logs/event/app.log" })
  end)

  it("does not take the time from another log type's place", function()
    assert.same({ "out/event/dt=Unknown" },
      folders_for { '{"app_active":{"time":1709659800123}}', path = "logs/event/other.log" })
  end)
end)
