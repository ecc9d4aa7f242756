-- Lists some batches.
--
-- Inputs  cursor, most
-- Reply   {the cursor to go on from, {name, unfinished members, the hash batch:NAME}...}

local page, rows = call('ZSCAN', key('batches'), input.cursor, 'COUNT', input.most), {}
for i = 1, #page[2], 2 do
  local name = page[2][i]
  append(rows, { name, call('SCARD', key('members:' .. name)), call('HGETALL', key('batch:' .. name)) })
end
return { page[1], rows }
