-- Taking entries out of the stream. `removed` in `state` counts them, for lib/records.lua.

local removals = {}

local function remove(entry)
  append(removals, entry)
end

append(deferred, function()
  local removed = 0
  for first = 1, #removals, 1000 do
    local last = math.min(first + 999, #removals)
    call('XACK', STREAM, GROUP, unpack(removals, first, last))
    removed = removed + call('XDEL', STREAM, unpack(removals, first, last))
  end
  if removed > 0 then
    call('HINCRBY', key('state'), 'removed', removed)
  end
  removals = {}
end)
