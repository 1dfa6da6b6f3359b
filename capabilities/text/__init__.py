"""The host's side of paging through text, Markdown and CSV files, which only the agent tools do.

`confined_text` asks a confined worker (`worker/`) for each page, and checks its answers.
"""
