-- The outcome of a job that no worker is reporting on. job/outcome.rs writes the others.

local context = use('context')

local outcome = {}

local function is_leap(year)
  return year % 4 == 0 and (year % 100 ~= 0 or year % 400 == 0)
end

local function rfc3339(ms)
  -- Up to the year 2100, every four years have 1,461 days.
  local days = math.floor(ms / 86400000)
  local cycles = math.min(math.floor(days / 1461), 32)
  local year, month = 1970 + 4 * cycles, 1
  days = days - 1461 * cycles
  while days >= (is_leap(year) and 366 or 365) do
    days, year = days - (is_leap(year) and 366 or 365), year + 1
  end
  local lengths = { 31, is_leap(year) and 29 or 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31 }
  while days >= lengths[month] do
    days, month = days - lengths[month], month + 1
  end
  return string.format('%04d-%02d-%02dT%02d:%02d:%02d.%03dZ', year, month, days + 1,
    ms / 3600000 % 24, ms / 60000 % 60, ms / 1000 % 60, ms % 1000)
end

local function quoted(text)
  return '"' .. string.gsub(string.gsub(text, '%c', ' '), '["\\]', '\\%0') .. '"'
end

local function member(name, value)
  return value and use('label').is_valid(value) and ',"' .. name .. '":' .. quoted(value) or ''
end

-- As job/tags.rs reads them.
local function tags_of(job)
  local given, tags, seen = job.fields and use('entry').field(job, 'ackline.tags'), {}, {}
  for word in string.gmatch(given and string.sub(given, 1, 4096) or '', '[^,]+') do
    local tag = string.match(word, '^%s*(.*%S)')
    if tag and not seen[tag] and #tags < 10 and use('label').is_valid(tag) then
      seen[tag], tags[#tags + 1] = true, quoted(tag)
    end
  end
  return tags[1] and ',"tags":[' .. table.concat(tags, ',') .. ']' or ''
end

function outcome.of(job, state, attempts, reason, time)
  return '{"id":' .. quoted(job.id) .. ',"state":"' .. state .. '"'
    .. member('type', job.type) .. member('key', job.key) .. tags_of(job)
    .. ',"output":null,"error":' .. (reason and quoted(reason) or 'null') .. ',"attempts":' .. attempts
    .. ',"worker":null,"duration_ms":0,"finished_at":"' .. rfc3339(time or context.now) .. '"'
    .. member('entry_id', job.origin) .. '}'
end

function outcome.with_output_gone(json)
  return string.sub(json, 1, -2) .. ',"output_truncated":true,"output_error":"its result is no longer stored"}'
end

-- The same outcome for a job that stands for all entries with its id from `first` on. `earlier` is what an
-- earlier call has put at its end.
function outcome.with_first(json, first, earlier)
  local ending = member('first_entry_id', earlier) .. '}'
  local kept = string.sub(json, -#ending) == ending and #json - #ending or #json - 1
  return string.sub(json, 1, kept) .. member('first_entry_id', first) .. '}'
end

-- Only an output can hold JSON that cjson refuses, and only a success has one.
function outcome.state_of(json)
  local is_read, own = pcall(cjson.decode, json)
  return is_read and own.state or 'succeeded'
end

-- Whether it is the outcome of the job with this origin. Its output comes before its own entry id.
function outcome.is_of(json, origin)
  return json and string.match(json, '^.*"entry_id":"([%d-]+)"') == origin
end

return outcome
