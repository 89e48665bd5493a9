-- The time span, and the events that share their time with another of the same user.
WITH neighbours AS (
    SELECT
        nanoseconds,
        (lag("user") OVER () = "user" AND lag(nanoseconds) OVER () = nanoseconds)
        OR (lead("user") OVER () = "user" AND lead(nanoseconds) OVER () = nanoseconds) AS tied
    FROM events
)

SELECT min(nanoseconds) AS earliest, max(nanoseconds) AS latest, count(*) FILTER (tied) AS tied
FROM neighbours;
