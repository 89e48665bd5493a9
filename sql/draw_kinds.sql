-- A draw for each kind of event.
SELECT kind, md5_number_lower(kind) AS draw FROM events GROUP BY kind;
