"""A file's title, author and dates. python-docx and python-pptx give them by the same names."""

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
    """Return the properties that are set on either library's `CoreProperties` object."""
    found = {name: getattr(stated, member).strip() for name, member in _TEXTS.items()}
    for name, member in _DATES.items():
        with contextlib.suppress(ValueError, OverflowError):
            found[name] = moment.isoformat() if (moment := getattr(stated, member)) else ""
    return {name: text for name, text in found.items() if text}
