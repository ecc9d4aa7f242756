-- Replays or purges dead jobs: those with one id, or a page of all that died up to some entry.
--
-- Inputs  action ('replay' or 'purge'), and either id, or from and to
-- Reply   {how many were done, skipped {id, reason}..., where the next page starts}

local done, skipped = 0, {}

local function replay(dead)
  local fields = dead[2]
  local id, origin = fields[2], fields[4]
  if #fields == DEAD_HEADER + 2 and fields[DEAD_HEADER + 1] == '_packed' then
    return 'it has too many fields to be a job'
  end
  if #fields == DEAD_HEADER then
    return 'its entry was deleted from outside while it ran'
  end
  if find(id) then
    return 'a job with the same id is unfinished'
  end
  local batch = string.match(fields[8], ',"batch":%b{}') or ''
  local record = '{"attempts":0,"delayed":true,"replayed_at":' .. NOW .. batch .. '}'
  add_again(origin, with_record({ origin = origin, fields = fields, first = DEAD_HEADER + 1 }, record))
  if id ~= origin then
    call('HSET', key('ids'), id, origin)
  end
  call('DEL', result_key(id))
end

local function act(dead)
  local obstacle = input.action == 'replay' and replay(dead)
  if obstacle then
    append(skipped, { dead[2][2], obstacle })
  else
    forget_dead(dead)
    count(input.action == 'replay' and 'replayed' or 'dead_purged')
    done = done + 1
  end
end

local cursor
if input.id then
  -- Only one job can have the id at a time, so a replay takes the one that died last.
  local found = dead_with_id(input.id, input.action == 'replay' and 1 or 20)
  for _, dead in ipairs(found) do
    act(dead)
  end
  cursor = #found == 20 and '-'
else
  cursor = walk_dead(input.from, input.to, act)
end
flush()
return { done, skipped, cursor }
