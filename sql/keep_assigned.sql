-- The events that an own protocol keeps: with $placed, in the parts that it gives them.
SELECT events.* REPLACE (if($placed, assigned.part, events.part)::UTINYINT AS part)
FROM events
INNER JOIN assigned USING (source_row);
