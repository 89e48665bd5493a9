-- The items that have an event in the fitted period.
SELECT id
FROM source_items
WHERE code IN (
    SELECT item_code
    FROM events
    WHERE part < 2 AND ($fitted_before::BIGINT IS NULL OR nanoseconds < $fitted_before)
);
