"""Coverage-guided fuzzing of the parsers that this project wrote. See docs/testing.md."""
