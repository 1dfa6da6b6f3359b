"""What lies on top of a page's own contents: links, comments, form fields, tick boxes and stamps.

`overlays` gathers those that show text, so that the page's text has them in their places.
"""
