-- Keeps each user's first event with each item, of each kind: first by the columns in $order.
WITH keyed AS (
    SELECT
        *,
        row(*COLUMNS('^(user_code|item_code|kind)$')) AS pair,
        row(*COLUMNS(lambda name: list_contains($order, name))) AS place
    FROM events
)

SELECT * EXCLUDE (pair, place)
FROM keyed
QUALIFY row_number() OVER (PARTITION BY pair ORDER BY place) = 1;
