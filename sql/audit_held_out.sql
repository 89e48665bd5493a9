-- The targets of one part under a rule for queries. A query's history ends before `query_row`.
WITH spans AS (
    SELECT
        "user",
        first_known_row,
        if($refitted, refits, trains) AS fitted,
        if($part = 'test', test_row, validation_row) AS begin_row,
        if($part = 'test', end_row, test_row) AS end_row
    FROM cuts
    WHERE if($part = 'test', asked_in_test, asked_in_validation)
),

in_part AS NOT MATERIALIZED (
    SELECT "user", events.item, events.is_target, events.basket, events.file_row_number AS "row"
    FROM events
    INNER JOIN spans USING ("user")
    WHERE events.file_row_number >= spans.begin_row AND events.file_row_number < spans.end_row
),

baskets AS (
    SELECT "user", basket, min("row") AS first_row FROM in_part WHERE $together GROUP BY ALL
),

targets AS (
    SELECT
        "user",
        in_part.item,
        if($rule = 'whole-part', spans.begin_row, coalesce(baskets.first_row, in_part."row"))
            AS query_row,
        coalesce(spans.first_known_row < query_row, false) OR $new_users AS asked,
        spans.fitted AS fitted_user
    FROM in_part
    INNER JOIN spans USING ("user")
    LEFT JOIN baskets USING ("user", basket)
    WHERE in_part.is_target
),

lasts AS (
    SELECT "user", max(query_row) AS last_row FROM targets GROUP BY "user"
)

SELECT DISTINCT targets.*
FROM targets
INNER JOIN lasts USING ("user")
WHERE $rule != 'last-event' OR targets.query_row = lasts.last_row;
