-- The first entries that nobody has read, without their payloads. It gives none while the queue has a
-- worker, or a job that was handed back.
--
-- Inputs  most
-- Reply   {now, entries}

local context, group = use('context'), use('group')
local call, STREAM = redis.call, context.stream

local MAX_FIELD_BYTES = 65536

local entries = {}
local has_workers = call('ZCOUNT', context.prefix .. 'workers', context.now, '+inf') > 0
if has_workers or group.pending('-', '+', 1, group.RETURNED)[1] then
  return { context.now, entries }
end
local after = group.last_read()
while #entries < context.input.most and context.bytes < context.max_bytes do
  local entry = call('XRANGE', STREAM, '(' .. after, '+', 'COUNT', 1)[1]
  if not entry then
    break
  end
  local fields, bytes = entry[2], 0
  for i = 1, #fields, 2 do
    context.bytes = context.bytes + #fields[i + 1]
    fields[i + 1] = fields[i] == 'payload' and '' or fields[i + 1]
    bytes = bytes + #fields[i] + #fields[i + 1]
  end
  if bytes > MAX_FIELD_BYTES then
    break
  end
  entries[#entries + 1], after = entry, entry[1]
end
return { context.now, entries }
