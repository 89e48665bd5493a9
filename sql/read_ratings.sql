SELECT "user", item, "time"
FROM read_csv(
    $path,
    delim = $separator,
    header = $header,
    quote = '',
    auto_detect = false,
    columns = { 'user': 'VARCHAR', 'item': 'VARCHAR', 'rating': 'DOUBLE', 'time': 'BIGINT' }
);
