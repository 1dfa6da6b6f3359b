"""How capsand's processes talk to each other. Every side loads this code.

`wire` turns values into frames, and decoding a frame never runs it. `messages` names what may be
sent, and `channel` carries the frames over a socket. `supervision` is the separate protocol between
the application and a supervisor. Those two trust each other, and no worker can speak it.
"""
