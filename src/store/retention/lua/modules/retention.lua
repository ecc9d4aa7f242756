-- How long, and how much, a queue keeps of what has ended. Durations are in milliseconds.
--
-- What applied last is saved as `keep` in `config`. A worker goes by what it has been given, and else by the
-- saved value or the default, whichever keeps more. Everyone else follows the workers, but `serve` can keep more.
--
-- Inputs  keep, the settings that the caller has been given; consumer or for_worker, if it is a worker

local context, stored = use('context'), use('queue').keep
local input = context.input

local DEFAULTS = { result_ttl = 3600000, dedup_ttl = 3600000, dead_ttl = 2592000000, max_results = 1000000,
  max_history = 33554432, output_memory = 1073741824 }

local own, saved = input.keep or {}, stored and cjson.decode(stored) or {}
local is_worker = input.consumer or input.for_worker

local retention = { keep_payloads = is_worker and own.keep_payloads or not is_worker and saved.keep_payloads }
for name, default in pairs(DEFAULTS) do
  if is_worker then
    retention[name] = own[name] or math.max(saved[name] or 0, default)
  else
    retention[name] = math.max(own[name] or 0, saved[name] or own[name] or default)
  end
end

-- Nothing is saved if all are the defaults, so most queues have nothing to read.
function retention.save()
  local values, is_changed = { keep_payloads = retention.keep_payloads or nil }, retention.keep_payloads
  for name, default in pairs(DEFAULTS) do
    values[name], is_changed = retention[name], is_changed or retention[name] ~= default
  end
  if is_changed then
    redis.call('HSET', context.config, 'keep', cjson.encode(values))
  else
    redis.call('HDEL', context.config, 'keep')
  end
end

return retention
