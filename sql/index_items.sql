-- Numbers the items that are left from 0: those of the fitted period first, then by first appearance.
WITH kept AS (
    SELECT
        item_row,
        count(*) AS events,
        bool_or($fitted_before::BIGINT IS NULL OR nanoseconds < $fitted_before) AS fitted,
        -- Where the source puts later events must not move what is fitted.
        coalesce(min(source_row) FILTER (nanoseconds < $fitted_before), item_row) AS appearance
    FROM events
    GROUP BY item_row
)

SELECT
    (row_number() OVER (ORDER BY kept.fitted DESC, kept.appearance) - 1)::INTEGER AS "index",
    source_items.id,
    kept.*
FROM kept
INNER JOIN source_items ON kept.item_row = source_items.first_row
ORDER BY "index";
