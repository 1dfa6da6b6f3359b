"""Draws the text and the rules of tables, in 10-point Helvetica."""

from pdf_builder import show

WIDTHS = dict.fromkeys("0123456789$", 5.56) | dict.fromkeys(",. ", 2.78) | dict.fromkeys("()", 3.33)


def put(text, x, y, size=10):
    return show(*text.split("\n"), x=x, y=y, size=size) if text else ""


def ending(text, x, y):
    return put(text, x - sum(WIDTHS.get(letter, 5.3) for letter in text), y)


def centred(text, x, y):
    return ending(text, x + sum(WIDTHS.get(letter, 5.3) for letter in text) / 2, y)


def body(lines, y=600, step=16, ends=(300, 380, 460, 540)):
    """Labels at the left, and amounts that end at `ends`."""
    return "".join(
        put(label, 72, y - step * n)
        + "".join(ending(text, x, y - step * n) for text, x in zip(amounts, ends, strict=False))
        for n, (label, *amounts) in enumerate(line.split("|") for line in lines)
    )


def rules(*ys, left=68, right=464):
    return "".join(f" {left} {y} {right - left} .5 re f " for y in ys)


def walls(*xs, top, bottom):
    return "".join(f" {x} {bottom} .5 {top - bottom} re f " for x in xs)
