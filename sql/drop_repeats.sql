-- Keeps each user's first event with each item.
SELECT *
FROM events
QUALIFY row_number() OVER (PARTITION BY user_code, item_code ORDER BY nanoseconds, source_row) = 1;
