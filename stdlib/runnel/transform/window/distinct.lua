---Counts different values in bounded space: a set of their hashes while they are few, and then
---HyperLogLog, whose standard error with 4,096 registers is 1.6%.
local common = require "runnel.stateful.common"
local hash = require "runnel.hash"

local distinct = {}

local MOST_EXACT, REGISTERS = 512, 4096
local band, lshift, rshift, floor = bit.band, bit.lshift, bit.rshift, math.floor

---@return table
function distinct.new()
  return { count = 0, seen = {} }
end

---@param item any
---@return integer hash  of 52 bits
function distinct.hash(item)
  return (hash.bucket(type(item) == "string" and item or common.key_part(item), 2 ^ 52))
end

---Each of `words` holds four registers.
---@param words integer[]
---@param hashed integer
local function raise_register(words, hashed)
  local register = hashed % REGISTERS
  local rank = 40 - floor(math.log(floor(hashed / REGISTERS) + 0.5, 2))
  local at, shift = rshift(register, 2) + 1, band(register, 3) * 8
  local held = band(rshift(words[at], shift), 0xFF)
  words[at] = words[at] + lshift(math.max(rank - held, 0), shift)
end

---@param sketch table
---@param hashed integer
function distinct.add(sketch, hashed)
  local seen = sketch.seen
  if not seen then
    raise_register(sketch.words, hashed)
  elseif not seen[hashed] then
    seen[hashed], sketch.count = true, sketch.count + 1
    if sketch.count > MOST_EXACT then
      sketch.seen, sketch.words = nil, {}
      for i = 1, REGISTERS / 4 do
        sketch.words[i] = 0
      end
      for each in pairs(seen) do
        raise_register(sketch.words, each)
      end
    end
  end
end

---What empty registers add to the harmonic sum. Counting them this way, and not as 1 each, removes
---the bias that the plain estimate has for small counts.
---@param share number  of the registers that are empty, below 1
---@return number
local function weight_of_empty(share)
  local total, factor = share, 1
  while share > 1e-20 do
    share = share * share
    total, factor = total + share * factor, factor * 2
  end
  return total * REGISTERS
end

---@param sketch table
---@return integer
function distinct.count(sketch)
  if sketch.seen then
    return sketch.count
  end
  local harmonic, empty = 0, 0
  for _, word in ipairs(sketch.words) do
    for shift = 0, 24, 8 do
      local rank = band(rshift(word, shift), 0xFF)
      harmonic, empty = harmonic + (rank > 0 and 2 ^ -rank or 0), empty + (rank > 0 and 0 or 1)
    end
  end
  local estimate = REGISTERS ^ 2 / (2 * math.log(2)) / (harmonic + weight_of_empty(empty / REGISTERS))
  return math.max(floor(estimate + 0.5), sketch.count)
end

return distinct
