-- Says whether entries have been removed from outside.
--
-- Reply   {how many, ms since that was last noticed}

local missing, noticed_at = math.max(unaccounted(), 0), call('HGET', key('state'), 'trimmed_at')
return {
  missing + (call('HGET', key('stats'), 'trimmed') or 0),
  missing > 0 and 0 or noticed_at and math.max(NOW - noticed_at, 0),
}
