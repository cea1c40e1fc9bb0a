"""Reading the tables of results that other tools write, for `compare`."""
