-- The first entries that nobody has read, without their payloads. It gives none while the queue has a
-- worker, or a job that was handed back.
--
-- Inputs  most
-- Reply   {now, entries, the indices of those whose key may start no job}

local context, group = use('context'), use('group')
local call, STREAM = redis.call, context.stream

local MAX_FIELD_BYTES = 65536

local entries, held = {}, {}
local has_workers = use('roster').count_alive() > 0
if has_workers or (group.try('XPENDING', STREAM, context.group, '-', '+', 1, group.RETURNED) or {})[1] then
  return { context.now, entries, held }
end
local after, sorted = group.last_read(), use('order').range(0, context.input.most - 1)
while #entries < context.input.most and context.bytes < context.max_bytes do
  local next = sorted[#entries + 1]
  local entry = call('XRANGE', STREAM, next or '(' .. after, next or '+', 'COUNT', 1)[1]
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
  local key = use('queue').gates_keys and use('entry').describe(entry[1], fields).key
  held[#held + 1] = key and use('key_state').allowance(key) == 0 and #entries or nil
  entries[#entries + 1], after = entry, next and after or entry[1]
end
return { context.now, entries, held }
