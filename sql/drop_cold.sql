-- One round of the cold filter. Events from $fitted_before on are neither counted nor dropped.
WITH fitted AS NOT MATERIALIZED (
    SELECT user_row, item_row
    FROM events
    WHERE $fitted_before::BIGINT IS NULL OR nanoseconds < $fitted_before
),

cold_users AS (
    SELECT user_row FROM fitted GROUP BY user_row HAVING count(*) < $min_user_events
),

cold_items AS (
    SELECT item_row FROM fitted GROUP BY item_row HAVING count(*) < $min_item_events
)

DELETE FROM events
WHERE
    ($fitted_before::BIGINT IS NULL OR nanoseconds < $fitted_before)
    AND (user_row IN (FROM cold_users) OR item_row IN (FROM cold_items));
