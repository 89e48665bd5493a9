-- The events that are of a target kind.
SELECT count(*) FILTER (is_target) AS events FROM events;
