-- Admits a portion of the entries that may have a name, for a script that cannot write.
--
-- Inputs  id
-- Reply   BEHIND if it has to be called again

return not use('admission').catch_up_with(use('context').input.id) and use('admission').BEHIND
