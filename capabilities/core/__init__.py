"""The foundation of every capability, including an application's own.

`@capability` turns a class into a table of members, and each argument is checked against its
annotation. While a member runs, it finds the run's deadline and files in `context`. A member that
parses a user's file describes its parser (`parsers`), asks a confined worker over a `connection`,
and accepts only answers of the expected shape (`shapes`).
"""
