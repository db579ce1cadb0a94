---Sums that stay exact for integers. A sum is two neighbouring slots of a table: a plain number, and
---a count of 2^32s that takes over whatever would make the first one round.
local sum = {}

local LIMB, EXACT = 2 ^ 32, 2 ^ 53

---@param slots table
---@param at integer
---@param amount any  a number or an int64_t
function sum.add(slots, at, amount)
  if type(amount) == "number" then
    local total = slots[at] + amount
    if math.abs(total) < EXACT then
      slots[at] = total
      return
    end
  end
  local low, own_low = amount % LIMB, slots[at] % LIMB
  slots[at + 1] = slots[at + 1] + tonumber((amount - low) / LIMB) + (slots[at] - own_low) / LIMB
  slots[at] = own_low + tonumber(low)
end

---@param slots table
---@param at integer
---@return number
function sum.rounded(slots, at)
  return slots[at + 1] * LIMB + slots[at]
end

---@param slots table
---@param at integer
---@return any total  an int64_t if it is whole and fits one
function sum.total(slots, at)
  local low = slots[at] % LIMB
  local high = slots[at + 1] + (slots[at] - low) / LIMB
  if slots[at + 1] == 0 or low % 1 ~= 0 or high >= 2 ^ 31 or high < -2 ^ 31 then
    return sum.rounded(slots, at)
  end
  return high * 0x100000000LL + low
end

return sum
