-- Puts a seeded draw in place of the row that breaks ties; events without times keep their order.
-- The draw depends on no other user and no later event, and MD5 is the same in every version.
WITH placed AS (
    SELECT *, row_number() OVER (PARTITION BY user_code, nanoseconds ORDER BY source_row) AS place
    FROM events
)

SELECT
    if(
        placed.nanoseconds IS NULL,
        placed.source_row,
        md5_number_lower(concat_ws(' ', $seed::VARCHAR, users.id, placed.nanoseconds, placed.place))
    ) AS source_row,
    placed.user_code,
    placed.item_code,
    placed.nanoseconds
FROM placed
INNER JOIN users ON placed.user_code = users.code;
