"""Reading a presentation. It runs in a confined worker, and the host trusts none of it.

python-pptx opens the file, and finds each slide, its notes, and the places that its shapes inherit.
Its own text passes over raised and struck runs, diagrams and some charts, so `shapes` reads
the XML.
"""
