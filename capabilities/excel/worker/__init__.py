"""The confined side of reading workbooks. It holds one descriptor, and is trusted with nothing.

`book` has the methods that the host calls. Each format's module makes a `Sheet`, whose values are
in a `Grid`. Parsing a sheet reads only its values, and which cells are hidden or struck through.
Number formats, notes and formulas are read on demand, so that `rows` does not pay for them.

python-calamine reads the values of xlsx, and xlrd those of xls. `xlsx_sheet` and `xls` take the
rest from the file itself, and correct the cells that the libraries misread. No library gives the
formats and notes of xlsb and ods, so `xlsb` and `ods` parse those files themselves.

A "look" is the part of a font that changes what text means: struck through, superscript or
subscript. A "run" is a piece of a cell's text that has one font.
"""
