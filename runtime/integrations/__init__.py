"""Adapters that put the tools or a session behind another library's interface.

Each module imports the optional package that it is named for, so load it only when it is needed.
"""
