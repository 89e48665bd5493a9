-- The source's rows that are kept, each with its user's index.
SELECT events.source_row, users."index" AS "user"
FROM events
INNER JOIN users ON events.user_code = users.code;
