-- Every cell as text. Nothing is sniffed, so a row that does not fit is an error;
-- unless it is not $strict, when such a row is padded or cut.
SELECT COLUMNS(lambda name: list_contains($wanted, name))
FROM read_csv(
    $source,
    delim = $separator,
    quote = $quote,
    escape = $quote,
    columns = $columns,
    header = false,
    auto_detect = false,
    strict_mode = $strict,
    null_padding = NOT $strict,
    parallel = $strict,
    hive_partitioning = false,
    new_line = '\n',
    max_line_size = $max_line_bytes,
    buffer_size = 4 * $max_line_bytes
);
