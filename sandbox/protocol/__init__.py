"""How capsand's processes talk to each other. Every side loads this code.

`wire` turns values into frames, and decoding a frame never runs it. `messages` names what may be
sent, and `channel` carries the frames over a socket.
"""
