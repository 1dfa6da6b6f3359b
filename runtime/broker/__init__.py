"""All that acts on a worker's word. It holds every authority that a script can use.

`conversation` reads what a script's worker says, and believes none of it. `calls` looks each call
up in the table of grants, checks, counts and logs it, and only then runs the capability.
`handles` keeps the host's objects that the script refers to by number.
"""
