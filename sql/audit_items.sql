-- Each item's events, and whether the training part holds it, or the refit.
SELECT
    events.item,
    count(*) AS events,
    bool_or(events.file_row_number < cuts.validation_row) AS trains,
    bool_or(events.file_row_number < cuts.test_row) AS refits
FROM events
INNER JOIN cuts USING ("user")
GROUP BY events.item;
