-- Visits some keys, and lets through the held jobs that have room. That is needed after per_key was
-- raised or lifted, and after a job that had a key's slot was deleted from outside.
--
-- Inputs  cursor
-- Reply   the cursor to go on from, or nil at the end

local page = call('SSCAN', key('keys'), input.cursor, 'COUNT', 20)
local again = false
for _, name in ipairs(page[2]) do
  for _, origin in ipairs(call('SRANDMEMBER', key('active:' .. name), 5)) do
    local job = locate(origin)
    if not (job and job.entry) then
      call('SREM', key('active:' .. name), origin)
    end
  end
  again = refill(name) or again
end
return again and input.cursor or page[1] ~= '0' and page[1]
