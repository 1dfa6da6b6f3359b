"""The confined side of reading workbooks. It holds one descriptor, and is trusted with nothing.

`book` answers the host from a `Grid` for each sheet. xlrd reads xls, and python-calamine the rest.
calamine gives a blank for an error or a formula with no value, gives midnight for a date before
1900, and reserves memory for every cell up to the farthest. So `xlsx`, `xlsb` and `ods` each look
for those cells in their format and put them right, and leave all others to the library.
"""
