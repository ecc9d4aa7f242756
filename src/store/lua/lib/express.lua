-- The start of an exchange, and all of it for plain jobs on a queue without limits.
--
-- Lua builds every function and table of a script on every call, which takes longer than running
-- several jobs. So this comes before the other parts, and returns if it leaves them nothing to do.
-- For the same reason it has its own short form of a few of them, which it names. Whatever is
-- unusual is left to the parts themselves.

-- The arguments that are named below come after the JSON, which is slow to decode. They are followed
-- by the entries of `plain` plain successes in their order, and then by their outcomes. `after` is the
-- id that follows the last.
local HEADER = 11
local is_settled = #ARGV == HEADER
-- New entries that have been read here, and are left to lib/fetch.lua.
local read_early
local excess_results = 0

do
  local consumer, epoch, want, take_suspect, expects_limits, max_payload, plain, plain_ttl, max_results, after =
    unpack(ARGV, 2, HEADER)
  local state_key = STREAM .. ':state'
  local limits, overrides, paused, hold_until, known_epoch =
    unpack(call('HMGET', state_key, 'limits', 'overrides', 'paused', 'hold_until', 'epoch:' .. consumer))

  -- A call that timed out can still arrive, after the worker has released what it knew nothing of.
  -- Jobs that it took then would be stranded.
  if known_epoch and tonumber(epoch) < tonumber(known_epoch) then
    return { NOW, false, false, false, false, false, false }
  end

  local rules = (limits or '') .. (overrides or '')
  local size = tonumber(plain)
  if size > 0 and not string.find(rules, '"breaker"', 1, true)
    and call('EXISTS', STREAM .. ':notes', STREAM .. ':waited', STREAM .. ':cancels') == 0 then
    -- lib/fence.lua: the worker must hold every one of them, on its first delivery.
    local first, last = HEADER + 1, HEADER + size
    local rows, at = if_grouped('XPENDING', STREAM, GROUP, ARGV[first], ARGV[last], 4 * size, consumer), first
    for i = 1, rows and #rows or 0 do
      local row = rows[i]
      if row[1] == ARGV[at] and row[4] == 1 then
        at = at + 1
      end
    end
    is_settled = at > last
    if is_settled then
      if plain_ttl ~= '0' then
        -- lib/results.lua
        local start, expiry = STREAM .. ':result:', string.format('%d', NOW + plain_ttl)
        for i = first, last do
          call('SET', start .. ARGV[i], ARGV[i + size], 'PXAT', expiry)
        end
        local name = string.format('%s.%06d.plain\n', clock[1], clock[2])
        call('ZADD', STREAM .. ':results', expiry, name .. table.concat(ARGV, '\n', first, last))
        excess_results = call('HINCRBY', state_key, 'results', plain) - max_results
      end
      -- lib/remove.lua. Every entry that has been read is pending. So if these are the first of the
      -- stream, and no older one is pending, one cut takes just these, for a fraction of XDEL's cost.
      call('XACK', STREAM, GROUP, unpack(ARGV, first, last))
      local head = size > 8 and not call('XPENDING', STREAM, GROUP, '-', ARGV[last], '1')[1]
        and call('XRANGE', STREAM, '-', '+', 'COUNT', '1')[1]
      local removed = head and head[1] == ARGV[first] and call('XTRIM', STREAM, 'MINID', after)
        or call('XDEL', STREAM, unpack(ARGV, first, last))
      -- Any more had been acknowledged or skipped from outside, and are reported as trimmed.
      call('HINCRBY', state_key, 'removed', removed < size and removed or plain)
      call('HINCRBY', STREAM .. ':stats', 'succeeded', plain)
    end
  end

  -- lib/gate.lua. Workers' limits and an operator's are each absent or '{}' if there are none.
  if is_settled and excess_results <= 0 and not string.find(rules, '"', 1, true) and not paused
    and not (hold_until and tonumber(hold_until) > NOW) and (limits or expects_limits == '0') then
    if want == '0' then
      return { NOW, false, false, false, false, false, false }
    end
    -- lib/fetch.lua
    local returned = if_grouped('XPENDING', STREAM, GROUP, '-', '+', '1', RETURNED)
    if returned and not returned[1]
      and not (take_suspect == '1' and call('XPENDING', STREAM, GROUP, '-', '+', '1', SUSPECTS)[1]) then
      local read = call('XREADGROUP', 'GROUP', GROUP, consumer, 'COUNT', want, 'STREAMS', STREAM, '>')
      local entries, bytes, is_plain = read and read[1] and read[1][2] or {}, 0, true
      for i = 1, #entries do
        local fields = entries[i][2]
        for j = 1, #fields, 2 do
          local name = fields[j]
          bytes = bytes + #fields[j + 1]
          if name ~= 'payload' and (name == '_origin' or role_of(name)) then
            is_plain = false
          end
        end
      end
      if is_plain and bytes <= tonumber(max_payload) then
        local drained_at = #entries < tonumber(want) and (entries[1] and entries[#entries][1] or last_read())
        local jobs = bytes < 1000 * #entries and cmsgpack.pack(entries) or entries
        return { NOW, false, false, jobs, drained_at, false, false }
      end
      read_early = entries
    end
  end
end
