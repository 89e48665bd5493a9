-- TSMC2014 check-ins. A category's name is never decoded, as copies differ in their encoding.
SELECT "user", venue AS item, "time", category
FROM read_csv(
    $path,
    delim = $separator,
    header = $header,
    quote = $quote,
    auto_detect = false,
    timestampformat = '%a %b %d %H:%M:%S %z %Y',
    columns = {
        'user': 'VARCHAR',
        'venue': 'VARCHAR',
        'category': 'VARCHAR',
        'category_name': 'VARCHAR',
        'latitude': 'VARCHAR',
        'longitude': 'VARCHAR',
        'offset_minutes': 'VARCHAR',
        'time': 'TIMESTAMP'
    }
);
