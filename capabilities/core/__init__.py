"""What every capability is built from, the application's own included.

`@capability` turns a class into a table of members, and each argument is held to its annotation.
While a member runs, it finds the run's deadline and files in `context`. A member that parses a
user's file describes its parser (`parsers`), asks a confined worker over a `connection`, and
believes only answers of the expected shape (`shapes`).
"""
