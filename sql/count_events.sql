SELECT
    count(*) AS events,
    count(DISTINCT user_row) AS users,
    count(DISTINCT item_row) AS items
FROM events;
