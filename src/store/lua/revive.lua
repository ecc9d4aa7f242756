-- Replays, purges or only counts dead jobs: the last with one id, or some of those that match.
--
-- Inputs  action ('replay', 'purge' or 'count'); either id, or having, group, after and up_to
-- Reply   {how many were done, skipped {id, reason}..., the entry to go on after}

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
  elseif input.action == 'count' then
    done = done + 1
  else
    forget_dead(dead)
    count(input.action == 'replay' and 'replayed' or 'dead_purged')
    done = done + 1
  end
end

local cursor = false
if input.id then
  local dead = dead_with_id(input.id)
  if dead then
    act(dead)
  end
elseif input.action == 'count' and not next(input.having) then
  local group = input.group
  done = group and call('ZLEXCOUNT', key('dead:by_group'), '[' .. group, '[' .. group_member(group, input.up_to))
    or call('XLEN', DEAD)
else
  local is_spent = allowance(input.action == 'count' and 1000 or 200)
  cursor = walk_dead(input.group, false, input.after, input.up_to, function(dead)
    if is_wanted(dead[2], DEAD_HEADER + 1) then
      act(dead)
    end
    return is_spent(dead[2])
  end)
end
flush()
return { done, skipped, cursor }
