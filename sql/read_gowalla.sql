-- SNAP's check-ins.
SELECT "user", location AS item, "time"
FROM read_csv(
    $path,
    delim = '\t',
    header = false,
    quote = '',
    auto_detect = false,
    timestampformat = '%Y-%m-%dT%H:%M:%SZ',
    columns = {
        'user': 'VARCHAR',
        'time': 'TIMESTAMP',
        'latitude': 'VARCHAR',
        'longitude': 'VARCHAR',
        'location': 'VARCHAR'
    }
);
