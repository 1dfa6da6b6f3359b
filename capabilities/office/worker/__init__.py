"""Office's formats share their formatted text, their drawings and their number formats.

`spelling` turns runs of formatted text into a `marked_text.Text`, in which what is raised, struck
or linked stays so. `drawingml` reads shapes and charts. `number_formats` writes a number as its
format shows it, from the sections that `format_codes` parses, and `serial_dates` converts the
numbers that stand for dates.
"""
