"""What a workspace keeps between requests: its runtime, its share of the disk and its sessions.

Whatever must outlast a restart is in a folder beside the workspaces, which no request can name.
"""
