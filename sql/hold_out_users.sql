-- The events again. Those of held-out users are outside the fitted period, as a given test part is.
SELECT events.* REPLACE (if(sides.side = 'train', 0, 2)::UTINYINT AS part)
FROM events
INNER JOIN sides ON events.user_code = sides.code;
