"""The public decoding calls and model snapshots. Arrays with a bundled model need no torch."""
