"""A file's title, author and dates, from the like objects of python-docx and python-pptx."""

import contextlib

_TEXTS = {
    "Title": "title",
    "Author": "author",
    "Subject": "subject",
    "Keywords": "keywords",
    "Description": "comments",
    "LastModifiedBy": "last_modified_by",
}
_DATES = {"Created": "created", "Modified": "modified"}


def described(stated: object) -> dict[str, str]:
    found = {name: getattr(stated, member).strip() for name, member in _TEXTS.items()}
    for name, member in _DATES.items():
        with contextlib.suppress(ValueError, OverflowError):
            found[name] = moment.isoformat() if (moment := getattr(stated, member)) else ""
    return {name: text for name, text in found.items() if text}
