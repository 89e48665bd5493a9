-- For each of $dates, the events strictly before it that `today` has and `earlier` lacks, and the
-- reverse. Only user, item and time are compared.
WITH changes AS (
    SELECT nanoseconds, sum(copies)::BIGINT AS copies
    FROM (
        SELECT "user", item, epoch_ns("time") AS nanoseconds, 1 AS copies FROM today
        UNION ALL
        SELECT "user", item, epoch_ns("time"), -1 FROM earlier
    )
    WHERE nanoseconds < list_max($dates)
    GROUP BY "user", item, nanoseconds
    HAVING sum(copies) <> 0
)
SELECT
    cut,
    sum(greatest(copies, 0))::BIGINT AS added,
    sum(greatest(-copies, 0))::BIGINT AS removed,
    min(nanoseconds) AS "first",
    max(nanoseconds) AS "last"
FROM changes JOIN (SELECT unnest($dates) AS cut) ON nanoseconds < cut
GROUP BY cut;
