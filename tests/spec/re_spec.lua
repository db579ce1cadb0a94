local re = require "runnel.re"

describe("runnel.re", function()
  it("returns the groups, or the whole match if there are none", function()
    assert.same({ "id", "42" }, { re.match("a id=42", [[(\w+)=(\d+)]]) })
    assert.equal("42", re.match("a id=42", [[\d+]]))
    assert.is_nil(re.match("none", [[\d]]))
  end)

  it("gives false for a group that took no part, and keeps an empty one", function()
    assert.same({ false, "", "b", false }, { re.match("b", "(a)?(x*)(b)(c)?") })
    assert.equal("", re.match("", "(x*)"))
  end)

  it("finds byte positions, from a start that may count from the end", function()
    assert.same({ 3, 4, "b" }, { re.find("éab ab", "a(b)") })
    assert.same({ 6, 7 }, { re.find("éab ab", "ab", -3) })
    assert.is_nil(re.find("ab", "", 4))
  end)

  it("returns named groups as a table", function()
    assert.same({ user = "ann" }, re.named("user=ann", [[user=(?<user>\w+)(?<rest> .*)?]]))
  end)

  it("iterates by character in UTF-8 and by byte in anything else", function()
    local function all(text, pattern)
      local found = {}
      for match in re.gmatch(text, pattern) do
        found[#found + 1] = match
      end
      return found
    end
    assert.same({ "東", "\0", "é" }, all("東\0é", "."))
    assert.same({ "\195", "\169", "\255" }, all("é\255", "."))
    assert.same({ "", "", "" }, all("東京", ""))
  end)

  it("replaces by string, table or function", function()
    assert.same({ "1:a $ 2:b $", 2 }, { re.gsub("a=1 b=2", [[(?<key>\w)=(\d)]], "$2:${key} $$") })
    assert.same({ "A b", 2 }, { re.gsub("a b", [[\w]], { a = "A" }) })
    assert.same({ "A b", 1 }, { re.gsub("a b", [[\w]], string.upper, 1) })
    assert.equal("-東-京-", (re.gsub("東京", "", "-")))
  end)

  it("lets a replacement function use the same pattern", function()
    local word = re.compile [[\w+]]
    local text = word:gsub("ab cd", function(found)
      return word:match("... " .. found:reverse())
    end)
    assert.equal("ba dc", text)
  end)

  it("splits, keeping empty pieces", function()
    assert.same({ "", "a", "", "b", "" }, re.split(",a,, b,", ", *"))
    assert.same({ "a", "b,c" }, re.split("a,b,c", ",", 2))
    assert.same({ "東", "京" }, re.split("東京", ""))
  end)

  it("keeps a compiled pattern usable after many others", function()
    local kept = re.compile "k(e+)pt"
    for i = 1, 1000 do
      assert.equal(tostring(i), re.match("n" .. i, tostring(i)))
    end
    collectgarbage()
    assert.equal("ee", kept:match "keept")
  end)

  it("raises at the caller's line", function()
    for message, misuse in pairs {
      ["missing closing parenthesis"] = { re.match, "a", "(" },
      ["the text must be a string, not boolean"] = { re.match, false, "a" },
      ["has no such group"] = { re.gsub, "a", "a", "$1" },
      ["match limit was reached by the pattern"] = { re.match, ("a"):rep(60) .. "!", "^(a+)+$" },
    } do
      local _, raised = pcall(function()
        misuse[1](unpack(misuse, 2))
      end)
      assert.matches("re_spec.lua:%d+: runnel.re: .*" .. message, raised)
    end
  end)
end)
