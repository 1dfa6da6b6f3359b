"""The trusted code that acts on a worker's requests. It holds all the authority a script can use.

`conversation` reads the messages of a script's worker, and trusts none of them. `calls` looks each
call up in the table of grants, checks, counts and logs it, and only then runs the capability.
`handles` keeps the host's objects that the script refers to by number.
"""
