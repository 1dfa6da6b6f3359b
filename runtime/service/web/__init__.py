"""HTTP itself: connections, requests, conditional headers, and sending JSON and events.

Nothing here knows of workspaces or runs. Every wait for a client has a timeout.
"""
