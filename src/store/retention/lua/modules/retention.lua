-- How long, and how much, a queue keeps of what has ended. Durations are in milliseconds.
--
-- What applied last is saved as `keep` in `config`. A worker goes by what it has been given, and else by the
-- saved value or the default, whichever keeps more. Everyone else follows the workers, but `serve` can keep more.
--
-- Inputs  keep, the settings that the caller has been given; consumer or for_worker, if it is a worker

local context, stored = use('context'), use('queue').keep
local input = context.input

local own, saved = input.keep or {}, stored and cjson.decode(stored) or {}
local is_worker = input.consumer or input.for_worker
local keep_payloads = is_worker and own.keep_payloads or not is_worker and saved.keep_payloads or nil
local is_usual = not keep_payloads

local function setting(name, default)
  local value
  if is_worker then
    value = own[name] or saved[name] and math.max(saved[name], default) or default
  else
    value = math.max(own[name] or 0, saved[name] or own[name] or default)
  end
  is_usual = is_usual and value == default
  return value
end

return {
  result_ttl = setting('result_ttl', 3600000),
  dedup_ttl = setting('dedup_ttl', 3600000),
  dead_ttl = setting('dead_ttl', 2592000000),
  max_results = setting('max_results', 1000000),
  max_history = setting('max_history', 33554432),
  output_memory = setting('output_memory', 1073741824),
  keep_payloads = keep_payloads,
  -- Whether all of those are the defaults.
  is_usual = is_usual or nil,
}
