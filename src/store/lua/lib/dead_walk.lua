-- Going through the dead jobs: all of them, or one group.

local function walk_group(group, backwards, after, up_to, visit)
  local low, high = '[' .. group, up_to and '[' .. group_member(group, up_to) or '(' .. group .. '~'
  local from = after and '(' .. group_member(group, after) or backwards and high or low
  while true do
    local page = backwards and call('ZRANGE', key('dead:by_group'), from, low, 'BYLEX', 'REV', 'LIMIT', 0, 50)
      or call('ZRANGE', key('dead:by_group'), from, high, 'BYLEX', 'LIMIT', 0, 50)
    for _, member in ipairs(page) do
      local entry = string.sub(member, #group + 1)
      local dead = call('XRANGE', DEAD, entry, entry)[1]
      if dead and visit(dead) then
        return dead[1]
      end
    end
    if #page < 50 then
      return false
    end
    from = '(' .. page[50]
  end
end

-- As walk_stream. `group`, `after` and `up_to` may each be nil.
local function walk_dead(group, backwards, after, up_to, visit)
  if group then
    return walk_group(group, backwards, after, up_to, visit)
  end
  local from = after and '(' .. after
  if backwards then
    return walk_stream(DEAD, true, from or up_to or '+', '-', visit)
  end
  return walk_stream(DEAD, false, from or '-', up_to or '+', visit)
end
