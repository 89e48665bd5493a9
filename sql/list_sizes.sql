-- The users that are left, in the order of their index, each with their number of events.
SELECT id, events FROM users ORDER BY "index";
