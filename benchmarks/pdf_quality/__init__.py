"""The quality of `pageMarkdown` beside its peers. See `__main__` for the command."""
