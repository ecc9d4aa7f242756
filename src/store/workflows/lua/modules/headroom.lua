-- What may still grow once Redis is at maxmemory.
--
-- A workflow frees its memory only by ending, and has to store more to get there. So workflows may pass the limit
-- by a part of the headroom that the manual advises: new ones by a little, and those that have begun by more.

local context = use('context')
local call = redis.call

local headroom = {}

-- As multiples of maxmemory.
local FOR_NEW, FOR_BEGUN = 1.2, 1.5

local function is_within(ceiling)
  local used, limit = use('memory').usage()
  return used and used < ceiling * limit
end

-- Beyond those, or where INFO is not allowed, one workflow at a time goes on at each depth.
function headroom.admits_workflow(origin, depth)
  local has_begun = depth > 0 or use('journal').bytes(context.stream, origin)
  if is_within(has_begun and FOR_BEGUN or FOR_NEW) then
    return true
  end
  local holder = call('HGET', context.runtime, 'over_limit:' .. depth)
  if holder and holder ~= origin and use('find').is_unfinished(holder) then
    return false
  end
  call('HSET', context.runtime, 'over_limit:' .. depth, origin)
  return true
end

-- Beyond those, a large fan-out goes a portion at a time. `parts` are as children.lua takes them.
function headroom.admits_children(origin, parts)
  local tally = use('journal').tally(context.stream, origin, parts[1].group)
  return tally.added == tally.ended or is_within(FOR_BEGUN)
end

-- For jobs from another queue, which take up their sender's memory until then.
function headroom.admits_jobs()
  return is_within(FOR_BEGUN) or call('XLEN', context.stream) == 0
end

return headroom
