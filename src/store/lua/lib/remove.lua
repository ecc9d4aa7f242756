-- Taking entries out of the stream. `removed` in `state` counts them, for lib/records.lua.

local removals = {}

local function remove(entry)
  append(removals, entry)
end

local function remove_now(entries, trim)
  local removed = 0
  for first = 1, #entries, 1000 do
    local last = math.min(first + 999, #entries)
    call('XACK', STREAM, GROUP, unpack(entries, first, last))
    removed = removed + (trim and trim() or call('XDEL', STREAM, unpack(entries, first, last)))
  end
  if removed > 0 then
    call('HINCRBY', key('state'), 'removed', removed)
  end
end

append(deferred, function()
  remove_now(removals)
  removals = {}
end)
