"""The dates of a PDF's metadata."""

import contextlib
import re
from datetime import datetime, timedelta, timezone

_PDF_DATE = re.compile(
    r"(?:D:)?(\d{4})(\d\d)?(\d\d)?(\d\d)?(\d\d)?(\d\d)?(?:([-+Z])(?:(\d\d)['’:]?(?:(\d\d)'?)?)?'*)?"
)


def iso_date(text: str) -> str:
    """Return a PDF date, such as D:20240229, in ISO 8601. Any other text is returned unchanged."""
    if found := _PDF_DATE.fullmatch(text.strip()):
        year, month, day, hour, minute, second, sign, hours, minutes = found.groups()
        with contextlib.suppress(ValueError):
            offset = timedelta(hours=int(hours or 0), minutes=int(minutes or 0))
            zone = timezone(-offset if sign == "-" else offset) if sign else None
            date = datetime(int(year), int(month or 1), int(day or 1), tzinfo=zone)
            if hour is None:
                return "-".join(filter(None, (year, month, day)))
            at = date.replace(hour=int(hour), minute=int(minute or 0), second=int(second or 0))
            return at.isoformat()
    return text
