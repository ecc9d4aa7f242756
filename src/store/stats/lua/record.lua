-- Adds what a worker has counted to the current steps. The hash `stats:BY:STEP:INDEX` has a row for each name, as a
-- MessagePack map of numbers that add up (tally.rs), with `at`, the time of its first.
--
-- A full hash folds the rows that have used the least time into the row of the others. A row that comes later starts
-- with the `credit` of the largest that has gone, so that a name which gets busy late is not pushed out again.
--
-- Inputs  steps, each {its length, how long it is kept}; others, that row's name; tables, each with by, most and
--         rows of {name, row}

local context = use('context')
local call, input, NOW = redis.call, context.input, context.now

local function add(sum, row)
  for name, number in pairs(row) do
    if name ~= 'at' and name ~= 'credit' then
      sum[name] = (sum[name] or 0) + number
    end
  end
  return sum
end

local function fold_smallest(key, kept)
  local all, rows, others = call('HGETALL', key), {}, { at = NOW }
  for i = 1, #all, 2 do
    local row = cmsgpack.unpack(all[i + 1])
    if all[i] == input.others then
      others = row
    else
      rows[#rows + 1] = { name = all[i], row = row, rank = (row.busy or 0) + (row.credit or 0) }
    end
  end
  table.sort(rows, function(a, b) return a.rank > b.rank end)
  for i = kept + 1, #rows do
    add(others, rows[i].row).credit = math.max(others.credit or 0, rows[i].rank)
    call('HDEL', key, rows[i].name)
  end
  call('HSET', key, input.others, cmsgpack.pack(others))
end

local function record(key, given)
  local names, values = { input.others }, {}
  for i, row in ipairs(given.rows) do
    names[i + 1] = row[1]
  end
  local known = call('HMGET', key, unpack(names))
  local credit = known[1] and cmsgpack.unpack(known[1]).credit or nil
  for i, row in ipairs(given.rows) do
    local sum = known[i + 1] and cmsgpack.unpack(known[i + 1]) or { at = NOW, credit = credit }
    values[2 * i - 1], values[2 * i] = row[1], cmsgpack.pack(add(sum, row[2]))
  end
  if call('HSET', key, unpack(values)) > 0 and call('HLEN', key) > given.most + 1 then
    fold_smallest(key, math.floor(given.most * 0.8))
  end
end

for _, given in ipairs(input.tables) do
  for _, step in ipairs(input.steps) do
    local key = string.format('%sstats:%s:%d:%d', context.prefix, given.by, step[1], math.floor(NOW / step[1]))
    record(key, given)
    call('PEXPIRE', key, step[2] + step[1] - NOW % step[1])
  end
end
