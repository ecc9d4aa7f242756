-- Lists the largest groups of dead jobs.
--
-- Inputs  most
-- Reply   {group, size, the outcome of its newest job}...

local context, rows = use('context'), {}
local groups = redis.call('ZRANGE', context.prefix .. 'dead:groups', 0, context.input.most - 1, 'REV', 'WITHSCORES')
for i = 1, #groups, 2 do
  use('walk').dead(groups[i], true, nil, nil, function(entry)
    rows[#rows + 1] = { groups[i], tonumber(groups[i + 1]), entry[2][6] }
    return true
  end)
end
return rows
