"""The default OCR engine. It runs in a confined worker, and the host trusts none of it.

`reader` takes one image file, and `decoding` makes grey pages of it. For each, `page` has one
neural network find the lines (`detection`) and another read them (`recognition`), and then puts
them in reading order.
"""
