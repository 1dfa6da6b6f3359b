"""Columns and cells as a spreadsheet names them. Both count from 1, and both sides import this."""


def column_letters(column: int) -> str:
    rest, last = divmod(column - 1, 26)
    return (column_letters(rest) if rest else "") + chr(ord("A") + last)


def cell_name(row: int, column: int) -> str:
    return f"{column_letters(column)}{row}"
