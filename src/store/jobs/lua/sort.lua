-- Sorts a portion of the new entries of a queue with priorities, for a script that cannot write.
--
-- Reply   BEHIND if it has to be called again

return use('queue').is_sorted and not use('sorting').catch_up() and use('admission').BEHIND
