-- Lists the largest groups of dead jobs.
--
-- Inputs  most
-- Reply   {group, size, the outcome of its newest job}...

local groups, rows = call('ZRANGE', key('dead:groups'), 0, input.most - 1, 'REV', 'WITHSCORES'), {}
for i = 1, #groups, 2 do
  walk_dead(groups[i], true, nil, nil, function(dead)
    append(rows, { groups[i], tonumber(groups[i + 1]), dead[2][6] })
    return true
  end)
end
return rows
