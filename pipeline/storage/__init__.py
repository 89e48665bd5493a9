"""The store, the files that steps keep in it, and the database that they work in."""
