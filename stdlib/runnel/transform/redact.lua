local step = require "runnel.step"

---Finds a value by the name written before it, so that text which no parser read is covered too.
---Every repeat is possessive or bounded, which keeps the search linear.
local LABELLED = [==[(?x) (?<!\w-) (?<!\w(?<!-D)) (?<!</) (?i:NAMES)
  (?: (?: [ \t]*+ ["']\s*+ (?:=>|[:=]) \s*+ | [ \t]*+ (?:=>|[:=]) [ \t]*+ )
      (?: "\K (?:[^"\\]++|\\.)*+ | '\K (?:[^'\\]++|\\.)*+ )                        # in quotes
    | [ \t]*+ ["']\s*+ (?:=>|:) \s*+ \K (?: (?&nested) | [^\s,}\]]++ )             # JSON
    | (?i)(?<=LISTED) = \K (?![{\[]) [^\r\n"\\=]{1,256}
      (?= ,\ [\w.-]{1,64}+= | \} (?![^\s,"}\])]) )                                 # a Java map
    | (?: [ \t]++ =>? [ \t]*+ | =>? (?: [ \t]++ (?![\w.-]{1,64}+=[^\s=]) )?+ ) \K
      (?&nested)?+ (?: [^\s&"\\]++ | \\[^"] | &(?![\w.%-]{1,64}+=) )*+             # logfmt, a URL
    | [ \t]*+ :[ \t]*+ \K (?: [^\r\n"\\]++ | \\[^"] )++                            # a header
    | (?: \s++ [\w:.-]++ = (?: "[^"<]*+" | '[^'<]*+' ) ){0,8}+ >                   # XML
      (?: \s*+ <!\[CDATA\[ \K (?: [^\]]++ | \](?!\]>) )*+ | \K [^<]++ )
  )
  (?(DEFINE) (?<nested> [{\[] (?: [^"{}\[\]]++ | "(?:[^"\\]++|\\.)*+"?+ | (?&nested) )*+ [}\]]?+ ))
]==]

-- PCRE2 skips ahead to a single name with vector instructions, and to one of several far more slowly.
local MOST_SOUGHT_SINGLY = 4

local REFUSAL = "transform.redact: the event did not parse, so a secret may have no name beside it; "
  .. 'set unparsed = "mask" to hide all its text, or "pass" to mask only what is found'

---A path such as "/user/token" or "user.token" would match no name, and so protect nothing.
---@param fields string[]
---@return string[]
local function names_of(fields)
  local names = {}
  for _, given in ipairs(fields) do
    local field = given:match "^%s*(.-)%s*$"
    local last = field:match "[./]([^./]+)$"
    if field == "" then
      error("fields must not hold an empty name", 0)
    elseif last then
      step.note(('transform.redact goes by names, so for "%s" it masks "%s" at any depth'):format(field, last))
      names[#names + 1] = last
    end
    names[#names + 1] = field
  end
  return names
end

---Whether no pattern can have an anchor or a lookaround, which lets one search of the text do for the
---fields that were cut from it.
---@param patterns string[]
---@return boolean
local function unanchored(patterns)
  local all = table.concat(patterns, " "):gsub("\\[^AZzG]", "."):gsub("%[%^", "[")
  return not (all:find "[$^\\]" or all:find "%(%?<?[=!]" or all:find "%(%*")
end

return step.declare {
  name = "transform.redact",
  help = "Masks values wherever the event holds them: in its fields, its text and its error.",
  options = {
    {
      name = "fields",
      type = "list",
      of = { type = "string" },
      default = {},
      help = "the names whose values are masked, at any depth and in any letter case",
    },
    {
      name = "pattern",
      type = "list",
      of = { type = "string" },
      default = {},
      help = "a regular expression whose matches are masked, or a list of them",
    },
    { name = "with", type = "string", default = "[REDACTED]", help = "the mask" },
    {
      name = "unparsed",
      type = "string",
      one_of = { "refuse", "mask", "pass" },
      help = "for an event with an error: make it a dead letter, mask all its text, or mask only what is found; "
        .. '"refuse" by default if there are fields, and otherwise "pass"',
    },
  },
  build = function(options)
    local names, patterns, quoted = names_of(options.fields), options.pattern, {}
    if #names + #patterns == 0 then
      error('say what to mask, as in fields = { "password" } or pattern = [[\\d{16}]]', 0)
    end
    for i, name in ipairs(names) do
      quoted[i] = name:gsub("[%p%s]", "\\%0")
    end
    local unparsed = options.unparsed or #names > 0 and "refuse" or "pass"
    local is_unanchored = unanchored(patterns)
    local labels = #quoted > MOST_SOUGHT_SINGLY and { quoted } or {}
    for i = 1, #labels == 0 and #quoted or 0 do
      labels[i] = { quoted[i] }
    end
    for _, label in ipairs(labels) do
      local listed = ("\\{%s|,\\ %s"):format(table.concat(label, "|\\{"), table.concat(label, "|,\\ "))
      patterns[#patterns + 1] = LABELLED:gsub("%u+", { NAMES = table.concat(label, "|"), LISTED = listed })
    end
    return step.native("redact", {
      names = names,
      patterns = patterns,
      labelled = #labels,
      unanchored = is_unanchored,
      with = options.with,
      mask_unparsed = unparsed == "mask",
      refuse_unparsed = unparsed == "refuse" and REFUSAL or nil,
    })
  end,
}
