-- The $share of the training part's users that end last validate, each with all their events.
WITH placed AS (
    SELECT
        *,
        row_number() OVER (ORDER BY training_end DESC NULLS LAST, "user" DESC) AS from_last,
        count(training_end) OVER () AS trained
    FROM parts
)

SELECT
    "user",
    if(from_last <= ceil(trained * $share::DECIMAL(10, 9)), 0, test_from) AS validation_from,
    test_from,
    events
FROM placed
ORDER BY "user";
