"""What a split stores, and reading it back. docs/formats.md describes the formats."""
