-- The source's kinds of event, each with a draw for the shuffle of ties.
SELECT kind, md5_number_lower(kind) AS draw
FROM source
WHERE kind IS NOT NULL
GROUP BY kind
ORDER BY kind;
