-- Every cell as text. Nothing is sniffed, so a row that does not fit is an error.
SELECT COLUMNS(lambda name: list_contains($wanted, name))
FROM read_csv(
    $source,
    delim = $separator,
    quote = $quote,
    escape = $quote,
    columns = $columns,
    header = false,
    auto_detect = false,
    strict_mode = true,
    hive_partitioning = false,
    new_line = '\n',
    max_line_size = $max_line_bytes,
    buffer_size = 4 * $max_line_bytes
);
