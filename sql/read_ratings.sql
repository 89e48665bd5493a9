-- MovieLens ratings, each of which counts as one event.
SELECT "user", item, make_timestamp_ms("time" * 1000) AS "time"
FROM read_csv(
    $path,
    delim = $separator,
    header = $header,
    quote = '',
    auto_detect = false,
    columns = { 'user': 'VARCHAR', 'item': 'VARCHAR', 'rating': 'DOUBLE', 'time': 'BIGINT' }
);
