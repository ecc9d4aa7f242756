-- Lists some batches.
--
-- Inputs  cursor, most
-- Reply   {the cursor to go on from, {name, unfinished members, the hash batch:NAME}...}

local context = use('context')
local call, input, PREFIX = redis.call, context.input, context.prefix

local page, rows = call('ZSCAN', PREFIX .. 'batches', input.cursor, 'COUNT', input.most), {}
for i = 1, #page[2], 2 do
  local name = page[2][i]
  rows[#rows + 1] = { name, call('SCARD', PREFIX .. 'members:' .. name), call('HGETALL', PREFIX .. 'batch:' .. name) }
end
return { page[1], rows }
