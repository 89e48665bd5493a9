"""`artefact.zip`: all that a reader needs to get a table's figures again, but for the data."""
