"""The confined side of every parser. The host trusts nothing that this code sends.

`program` loads a parser's class in the fork server. Each worker constructs the class once, on a
`SharedFile` for its document, and calls the methods that the host asks for.
"""
