"""Writes a date, a time or a duration by one section of a number format. Names are in English."""

from datetime import date, timedelta

from .format_codes import Kind, Section
from .serial_dates import Shown, epoch_for

_MONTHS = ["January", "February", "March", "April", "May", "June", "July", "August"]
_MONTHS += ["September", "October", "November", "December"]
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_SECONDS_IN = {"h": 3600, "m": 60, "s": 1}
_JAPAN, _TAIWAN = 0x411, 0x404
_JAPANESE_ERAS = (
    (date(2019, 5, 1), "R", "令和"),
    (date(1989, 1, 8), "H", "平成"),
    (date(1926, 12, 25), "S", "昭和"),
    (date(1912, 7, 30), "T", "大正"),
    (date(1868, 1, 1), "M", "明治"),
)
_BUDDHIST_YEARS, _TAIWANESE_YEARS = 543, -1911
# The offset from the Gregorian year, by Windows calendar id. Lunar calendars are not listed.
_CALENDARS = {0: 0, 1: 0, 2: 0, 3: 0, 4: _TAIWANESE_YEARS, 5: 2333, 7: _BUDDHIST_YEARS}
_CALENDARS |= dict.fromkeys(range(9, 13), 0)


class DateWriter:
    def __init__(self, section: Section, is_1904: bool) -> None:
        self._is_1904, self._shown = is_1904, section.shown
        self._language, self._calendar = section.locale & 0xFFFF, section.locale >> 16 & 0x1F
        self._parts: list[tuple[bool, str]] = []  # whether each is a code, and its text
        self._decimals = 0  # of a second
        for kind, text in section.tokens:
            last = [text for _, text in self._parts[-2:]]
            follows_seconds = len(last) == 2 and last[0].strip("[]")[:1] == "s" and last[1] in ".,"
            if text == "0" and self._parts[-1:] == [(True, "0" * self._decimals)]:
                self._decimals += 1
                self._parts[-1] = True, "0" * self._decimals
            elif text == "0" and follows_seconds:
                self._decimals = 1
                self._parts.append((True, "0"))
            else:
                self._parts.append((kind is Kind.DATE, text))
        self._has_am_pm = any(is_code and "/" in text for is_code, text in self._parts)

    def write(self, serial: float) -> str | None:
        """Return None for what a spreadsheet can't show, and for a lunar calendar."""
        if (serial < 0 and self._shown is Shown.DATE) or self._calendar not in _CALENDARS:
            return None
        scale = 10 ** min(self._decimals, 6)
        try:
            seconds, fraction = divmod(int(abs(serial) * 86_400 * scale + 0.5), scale)
            days = seconds // 86_400
            day = epoch_for(0, self._is_1904).date()
            if self._shown is Shown.DATE:
                day = (epoch_for(days, self._is_1904) + timedelta(days)).date()
        except OverflowError:
            return None
        written = (
            self._part(text, day, seconds, fraction) if is_code else text
            for is_code, text in self._parts
        )
        return "-" * (serial < 0) + "".join(written)

    def _part(self, code: str, day: date, seconds: int, fraction: int) -> str:
        letter, width, hour = code[0], len(code), seconds // 3600 % 24
        if "/" in code:
            return (code if width == 3 else code.upper()).split("/")[hour >= 12]
        match letter:
            case "0":
                return f"{fraction:0{min(width, 6)}}"
            case "[":
                return f"{seconds // _SECONDS_IN[code[1]]:0{width - 2}}"
            case "h":
                number = (hour % 12 or 12) if self._has_am_pm else hour
            case "n":
                number = seconds // 60 % 60
            case "s":
                number = seconds % 60
            case "m" if width > 2:
                return _MONTHS[day.month - 1][: {3: 3, 5: 1}.get(width)]
            case "m":
                number = day.month
            case "d" | "a" if width > 2:
                if letter == "a" and self._language == _JAPAN:
                    return "月火水木金土日"[day.weekday()] + "曜日" * (width > 3)
                return _WEEKDAYS[day.weekday()][: 3 if width == 3 else None]
            case "d":
                number = day.day
            case "g" | "e":
                return self._era_part(letter, width, day)
            case _:
                year = day.year + (_BUDDHIST_YEARS if letter == "b" else _CALENDARS[self._calendar])
                return str(year) if width > 2 else f"{year % 100:02}"
        return f"{number:02}" if width > 1 else str(number)

    def _era_part(self, letter: str, width: int, day: date) -> str:
        if self._language != _JAPAN:
            year = day.year + _TAIWANESE_YEARS * (self._language == _TAIWAN)
            return str(year) if letter == "e" else ""
        start, initial, name = next(era for era in _JAPANESE_ERAS if era[0] <= day)
        if letter == "e":
            return f"{day.year - start.year + 1:0{min(width, 2)}}"
        return (initial, name[0], name)[min(width, 3) - 1]
