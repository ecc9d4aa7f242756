-- Large outputs, which are dropped from their results when they take too much memory. In expiries.lua each has
-- two lines, its result's name and the same outcome without it, and weighs its bytes.

local context, expiries = use('context'), use('expiries')

local outputs = {}

-- Redis's memory is looked at once for so many bytes.
local CHECK_EVERY = 524288

local function drop(lines, expiry)
  for i = 1, #lines, 2 do
    local result = context.prefix .. 'result:' .. lines[i]
    if expiry >= context.now and expiries.is_same(result, expiry) then
      redis.call('SET', result, lines[i + 1], 'KEEPTTL')
      context.count('outputs_dropped')
    end
  end
end

-- Drops so many bytes of the outputs that are next to expire. Gives true if there is more to do, and the bytes.
function outputs.trim(bytes)
  return expiries.trim('outputs', context.now, bytes, drop)
end

-- For jobs that end (finish.lua). Gives whether it is time to look at Redis's memory.
function outputs.remember(names, jobs, expiry)
  local lines, bytes, added, total, most = {}, 0, 0, 0, use('retention').output_memory
  for i = 1, #names do
    if jobs.short_outcomes[i] then
      lines[#lines + 1], lines[#lines + 2], bytes = names[i], jobs.short_outcomes[i], bytes + #jobs.outcomes[i]
    end
    -- What is listed together is dropped together.
    if bytes > math.min(most / 16, CHECK_EVERY) or i == #names and lines[1] then
      lines, bytes, added, total = {}, 0, added + bytes, expiries.add('outputs', expiry, lines, bytes)
    end
  end
  if total > most then
    outputs.trim(total - most)
  end
  return total % CHECK_EVERY < added
end

return outputs
