-- The events whose user has the item already. By sorting: a hash table of all pairs may not fit.
WITH neighbours AS (
    SELECT lag(item_row) OVER (PARTITION BY user_row ORDER BY item_row) = item_row AS repeated
    FROM events
)

SELECT count(*) FILTER (repeated) AS repeats FROM neighbours;
