"""Office's formats share their formatted text, their drawings and their number formats.

`spelling` joins runs of formatted text into a `marked_text.Text`, which keeps superscripts, struck
text and links visible as `10³`, `~~old~~` and Markdown links. `drawingml` reads shapes and charts.

`number_formats` writes a number as its format shows it. It parses the format's code into sections
with `format_codes`, and writes by one section with `number_writing` or `date_writing`.
`serial_dates` converts the numbers that stand for dates, and `numerals` writes list numbers.
"""
