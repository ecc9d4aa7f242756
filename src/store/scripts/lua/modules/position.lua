-- How many members of a sorted set are at or before a score and a member, whether that is still there or not.
-- Only the first line of each member counts.

local call = redis.call

return function(set, score, member)
  local low, high = call('ZCOUNT', set, '-inf', '(' .. score), call('ZCOUNT', set, '-inf', score)
  while low < high do
    local middle = math.floor((low + high) / 2)
    if string.match(call('ZRANGE', set, middle, middle)[1], '^[^\n]*') <= member then
      low = middle + 1
    else
      high = middle
    end
  end
  return low
end
