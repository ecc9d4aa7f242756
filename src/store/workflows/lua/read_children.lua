-- Reads some of a workflow's children, as many as one reply should hold.
--
-- Inputs  origin; slots; is_outline, to leave out their outcomes
-- Reply   the values of the first so many slots (modules/children.lua), with '' for one that is not there

local context = use('context')
local input = context.input

local key, values = use('children').key(context.stream, input.origin), {}
while #values < #input.slots and context.bytes < context.max_bytes do
  local page = { unpack(input.slots, #values + 1, math.min(#values + 16, #input.slots)) }
  for _, value in ipairs(redis.call('HMGET', key, unpack(page))) do
    value = value or ''
    context.bytes = context.bytes + #value
    values[#values + 1] = input.is_outline and string.match(value, '^[^\n]*') or value
  end
end
return values
