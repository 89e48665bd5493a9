-- Keeps each user's first event with each item, of each kind: first by the columns in $order.
-- With $by_details, the session and the values then decide, so that no order of the rows does.
WITH details AS (
    SELECT file_row_number AS source_row, row(*COLUMNS('^(kind|session|value:.*)$')) AS cells
    FROM source
    WHERE $by_details
),

keyed AS (
    SELECT *, row(*COLUMNS(lambda name: list_contains($order, name))) AS place FROM events
)

SELECT keyed.* EXCLUDE (place)
FROM keyed
LEFT JOIN details USING (source_row)
QUALIFY row_number() OVER (PARTITION BY user_code, item_code, kind ORDER BY place, cells) = 1;
