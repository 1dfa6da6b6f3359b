"""The default OCR engine. It runs in a confined worker, and the host trusts none of it.

`reader` takes one image file, and `decoding` turns it into greyscale pages. `page` then leads each
page through these steps:

1. `detection`: a neural network finds a box around each line.
2. `gutters`: a box that spans two columns is split.
3. `recognition`: a second network reads each box. This takes most of the time, so
   `any_height` edits that network to let it read at a lower resolution first.
4. `order`: the lines are put in reading order.
5. `confidence`: the readings' scores decide whether the page gets a warning.
"""
