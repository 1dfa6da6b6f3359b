"""Reading a presentation. It runs in a confined worker, and the host trusts none of it.

python-pptx opens the file, and finds each slide, its notes, and the positions that its shapes
inherit from layouts. The library's own text ignores superscripts, struck text, diagrams and some
charts, so `shapes` reads the XML instead.
"""
