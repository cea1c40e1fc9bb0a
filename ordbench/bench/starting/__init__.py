"""A first data set and sweep file for a new user: `ordbench init` and `ordbench demo`."""
