-- One round of the cold filter. Events of every kind count.
-- Those from $fitted_before on, or of a given test part, are neither counted nor dropped.
WITH fitted AS NOT MATERIALIZED (
    SELECT user_code, item_code
    FROM events
    WHERE part < 2 AND ($fitted_before::BIGINT IS NULL OR nanoseconds < $fitted_before)
),

cold_users AS (
    SELECT user_code FROM fitted GROUP BY user_code HAVING count(*) < $min_user_events
),

cold_items AS (
    SELECT item_code FROM fitted GROUP BY item_code HAVING count(*) < $min_item_events
)

DELETE FROM events
WHERE
    part < 2
    AND ($fitted_before::BIGINT IS NULL OR nanoseconds < $fitted_before)
    AND (user_code IN (FROM cold_users) OR item_code IN (FROM cold_items));
