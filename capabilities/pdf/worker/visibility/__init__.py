"""Text that a page holds but does not show.

`suspects` and `clipped` pick out candidates cheaply, `hidden` draws the page with and without them,
and `withheld` takes those that make no difference out of the page's text.
"""
