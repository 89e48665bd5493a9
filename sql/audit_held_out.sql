-- The targets of one part under a rule for queries. A query's history ends before `query_row`.
WITH spans AS (
    SELECT
        "user",
        first_known_row,
        if($refitted, refits, trains) AS fitted,
        if($part = 'test', test_row, validation_row) AS begin_row,
        if($part = 'test', end_row, test_row) AS end_row
    FROM cuts
)

SELECT DISTINCT
    events."user",
    events.item,
    if($rule = 'whole-part', spans.begin_row, events.file_row_number) AS query_row,
    coalesce(spans.first_known_row < query_row, false) AS asked,
    spans.fitted AS fitted_user
FROM events
INNER JOIN spans USING ("user")
WHERE
    events.file_row_number >= if($rule = 'last-event', spans.end_row - 1, spans.begin_row)
    AND events.file_row_number BETWEEN spans.begin_row AND spans.end_row - 1;
