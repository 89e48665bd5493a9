-- The events of all files in order. An event that several files hold is kept from the one that
-- came first, and as often as the file that repeats it most.
WITH numbered AS (
    SELECT
        *,
        row_number() OVER (
            PARTITION BY "user", item, nanoseconds, arrival ORDER BY file_row_number
        ) AS occurrence
    FROM exports
)

SELECT "user", item, nanoseconds, "file", "row"
FROM numbered
QUALIFY row_number() OVER (PARTITION BY "user", item, nanoseconds, occurrence ORDER BY arrival) = 1
ORDER BY file_row_number;
