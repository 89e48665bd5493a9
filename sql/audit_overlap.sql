-- How many of the events that the tested model is fitted on come after other users' test events.
WITH placed AS NOT MATERIALIZED (
    SELECT
        events.nanoseconds,
        events.file_row_number < if($refitted, cuts.test_row, cuts.validation_row) AS fitted,
        events.file_row_number >= cuts.test_row AS tested
    FROM events
    INNER JOIN cuts USING ("user")
),

test_times AS (
    SELECT min(nanoseconds) AS earliest, quantile_disc(nanoseconds, 0.5) AS median
    FROM placed
    WHERE tested
)

SELECT
    count(*) AS events,
    count(*) FILTER (placed.nanoseconds > test_times.earliest) AS after_earliest,
    count(*) FILTER (placed.nanoseconds > test_times.median) AS after_median
FROM placed
CROSS JOIN test_times
WHERE placed.fitted;
