"""File readers, writers and plots. `docs/files.md` describes the formats."""
