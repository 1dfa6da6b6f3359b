"""The confined side of every parser. The host trusts nothing that it says.

`program` loads a parser's class in the fork server. Each worker makes one object of it, on the
`SharedFile` of its one descriptor, and calls the methods that the host asks for.
"""
