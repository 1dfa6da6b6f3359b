"""Results that people look at, by Jupyter's conventions.

`forms` turns an object into one piece of data for each MIME type, and `showing` sends those to the
host. `cells` has what `notebook=True` adds, and `stand_in` serves as `IPython.display`.
"""
