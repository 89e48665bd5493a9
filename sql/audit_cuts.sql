-- Each user's cuts as rows of the events' file, and the first row whose item is in the catalogue.
WITH spans AS (
    SELECT
        "user",
        min(file_row_number) AS first_row,
        min(file_row_number) FILTER (item < $catalogue) AS first_known_row
    FROM events
    GROUP BY "user"
)

SELECT
    spans."user",
    spans.first_known_row,
    spans.first_row + users.validation_from AS validation_row,
    spans.first_row + users.test_from AS test_row,
    spans.first_row + users.events AS end_row,
    users.validation_from > 0 AS trains,
    users.test_from > 0 AS refits,
    users.asked_in_validation,
    users.asked_in_test
FROM spans
INNER JOIN users ON spans."user" = users.file_row_number;
