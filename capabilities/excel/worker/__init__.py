"""The confined side of reading workbooks. It holds one descriptor, and is trusted with nothing.

`book` answers the host. The module of each format makes a `Sheet`, whose values are in a `Grid`.
Only the values, and which cells are hidden or struck, are read at once. Number formats, notes and
formulas wait until they are asked for, so that `rows` does not pay for them.

python-calamine reads the values of xlsx, and xlrd those of xls. `xlsx_sheet` and `xls` take the
rest from the file itself, and put right the cells that the libraries misread. No library gives the
formats and notes of xlsb and ods, so `xlsb` and `ods` read those files whole.
"""
