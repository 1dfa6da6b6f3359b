"""The host's side of reading presentations, which only the agent tools do.

`confined_slides` asks a confined worker (`worker/`) for each slide, and checks its answers.
"""
