-- Counts of the window of $length that ends at $end, and of its like at each $stride before it.
-- `age` counts strides. Users are counted among a draw of them, which bounds the memory.
WITH aged AS NOT MATERIALIZED (
    SELECT
        "user",
        item,
        kind,
        ($end - 1 - epoch_ns("time")) // $stride AS age,
        ($end - 1 - epoch_ns("time")) % $stride < $length AS is_inside
    FROM source
    WHERE epoch_ns("time") < $end
),

draw AS (SELECT count(*) // $most_drawn + 1 AS one_in FROM aged),

by_item AS (
    SELECT
        item,
        age,
        count(*) FILTER (is_inside) AS events,
        max(age) OVER (PARTITION BY item) > age AS is_known
    FROM aged
    GROUP BY item, age
),

-- Over the four windows before each, the most popular items that make a quarter of the events.
favourites AS (
    SELECT item, age
    FROM (
        SELECT item, age - later AS age, sum(events) AS events
        FROM by_item, range(1, 5) AS steps (later)
        WHERE age - later BETWEEN 0 AND $oldest
        GROUP BY ALL
    )
    QUALIFY
        sum(events) OVER (PARTITION BY age ORDER BY events DESC, item) - events
        < sum(events) OVER (PARTITION BY age) / 4
),

by_pair AS (
    SELECT
        "user",
        age,
        count(*) FILTER (is_inside) AS events,
        max(age) OVER (PARTITION BY "user") > age AS is_known,
        max(age) OVER (PARTITION BY "user", item) > age AS is_repeat
    FROM aged
    WHERE hash("user") % (SELECT one_in FROM draw)::UBIGINT = 0
    GROUP BY "user", item, age
),

of_items AS (
    SELECT
        age,
        sum(events) AS events,
        sum(events) FILTER (is_known) AS known_items,
        sum(events) FILTER (favourites.item IS NOT NULL) AS favourites
    FROM by_item
    LEFT JOIN favourites USING (item, age)
    WHERE events > 0 AND age <= $oldest
    GROUP BY age
),

of_users AS (
    SELECT
        age,
        count(DISTINCT "user") AS drawn_users,
        drawn_users * (SELECT one_in FROM draw) AS users,
        count(DISTINCT "user") FILTER (is_known) AS known_users,
        sum(events) AS drawn_events,
        sum(events) FILTER (is_repeat) AS repeats
    FROM by_pair
    WHERE events > 0
    GROUP BY age
)

SELECT age, name, number::BIGINT AS number
FROM (
    SELECT coalesce(COLUMNS(*), 0)::BIGINT AS '\0' FROM of_items LEFT JOIN of_users USING (age)
) UNPIVOT (number FOR name IN (COLUMNS(* EXCLUDE (age))))
UNION ALL
SELECT age, 'kind:' || kind, count(*)
FROM aged
WHERE is_inside AND age <= $oldest AND kind IS NOT NULL
GROUP BY age, kind;
