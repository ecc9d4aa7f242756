-- Visits some keys, and lets through the held jobs that have room. That is needed after a limit was
-- raised or lifted, and after a job that had a key's slot was deleted from outside.
--
-- Inputs  cursor
-- Reply   the cursor to go on from, or nil at the end

local context, find, key_line, limits = use('context'), use('find'), use('key_line'), use('queue').limits

local KEEPS_SLOT = { waiting = true, running = true }
local KEEPS_PLACE = { waiting = true, running = true, scheduled = true, retrying = limits.ordered,
  dead = limits.block_on_dead }

local function forget_stale(name, role, states)
  for _, origin in ipairs(key_line.first(name, role, 5)) do
    if not states[find.state(origin) or 'ended'] then
      key_line.remove(name, role, origin)
    end
  end
end

local page, names = redis.call('ZSCAN', key_line.INDEX, context.input.cursor, 'COUNT', 20), {}
for i = 1, #page[2], 2 do
  names[#names + 1] = page[2][i]
  use('isolate').try(forget_stale, page[2][i], key_line.SLOT, KEEPS_SLOT)
  use('isolate').try(forget_stale, page[2][i], key_line.PLACE, KEEPS_PLACE)
end
if names[1] then
  use('key_limit').refill(names)
end
return page[1] ~= '0' and page[1]
