"""From users' files to shards, and from shards to batches."""
