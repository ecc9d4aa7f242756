-- Says which job an entry was dropped as a duplicate of.
--
-- Inputs  entry
-- Reply   that job's id, or nil

return use('duplicates').original_of(use('context').input.entry)
