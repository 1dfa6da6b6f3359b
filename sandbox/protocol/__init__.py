"""How capsand's processes talk to each other. Every process loads this code.

`wire` turns values into frames, and decoding a frame never runs code from it. `messages` defines
what may be sent, and `channel` carries the frames over a socket. `supervision` is the separate
protocol between the application and a supervisor. Those two trust each other, and no worker can
reach their sockets.
"""
