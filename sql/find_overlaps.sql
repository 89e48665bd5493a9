-- The rows that an earlier file holds too. An event that several files hold is kept from the one
-- that came first, and as often as the file that repeats it most.
WITH shared_times AS (
    -- Mostly few, which spares the other rows both sorts.
    SELECT nanoseconds FROM exports GROUP BY nanoseconds HAVING min(arrival) < max(arrival)
),

shared AS (
    SELECT
        file_row_number,
        arrival,
        row(*COLUMNS(* EXCLUDE (file_row_number, arrival, file, "row"))) AS event
    FROM exports
    SEMI JOIN shared_times USING (nanoseconds)
),

numbered AS (
    SELECT *, row_number() OVER (PARTITION BY event, arrival ORDER BY file_row_number) AS occurrence
    FROM shared
)

SELECT file_row_number::UINTEGER AS place
FROM numbered
QUALIFY row_number() OVER (PARTITION BY event, occurrence ORDER BY arrival) > 1;
