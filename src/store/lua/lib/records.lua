-- What is noted about a queue every few seconds.

-- A producer's MAXLEN or XTRIM leaves no other trace of the jobs that no worker had read. So
-- `removed` in `state` counts the entries that Ackline took out, and the rest must still be there.
local function unaccounted()
  local stream = to_map(if_grouped('XINFO', 'STREAM', STREAM) or {})
  local gone = (stream['entries-added'] or 0) - (stream.length or 0)
  return gone - (tonumber(call('HGET', key('state'), 'removed')) or 0), gone
end

local function notice_trimming()
  local missing, gone = unaccounted()
  if missing > 0 then
    count('trimmed', missing)
    call('HSET', key('state'), 'trimmed_at', NOW)
  end
  -- Less than none means that the stream was made anew.
  if missing ~= 0 then
    call('HSET', key('state'), 'removed', gone)
  end
end

-- The string `history` is two rings of samples: an hour in steps of 30 s, and then a day in steps
-- of 10 minutes. store/history.rs reads it.
local function take_sample(totals)
  local backlog = call('XLEN', STREAM) + call('HLEN', key('parked')) - call('ZCARD', key('scheduled'))
  local sample = struct.pack('>dddd', NOW, totals.succeeded or 0, (totals.retried or 0) + (totals.dead or 0), backlog)
  -- A step keeps its last sample, so the very first is also put in the step before.
  if call('EXISTS', key('history')) == 0 then
    call('SETRANGE', key('history'), (math.floor(NOW / 30000) - 1) % 120 * #sample, sample)
  end
  call('SETRANGE', key('history'), (120 + math.floor(NOW / 600000) % 144) * #sample, sample)
  call('SETRANGE', key('history'), math.floor(NOW / 30000) % 120 * #sample, sample)
end
