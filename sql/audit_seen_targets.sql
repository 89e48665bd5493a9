-- Counts the targets in the catalogue that their own query's history holds as a target.
WITH earliest AS (
    SELECT "user", item, min(file_row_number) AS first_row
    FROM events
    SEMI JOIN held_out USING ("user", item)
    WHERE item < $catalogue AND is_target
    GROUP BY "user", item
)

SELECT count(*) AS targets
FROM held_out
INNER JOIN earliest USING ("user", item)
WHERE earliest.first_row < held_out.query_row;
