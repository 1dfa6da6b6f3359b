"""The kernel layer: one file for each mechanism. Never loaded under `isolation="process"`."""
