"""The bytes that a typed password may stand for. PDFium itself tries UTF-8 and Latin-1."""

import codecs
import contextlib
import unicodedata

_WINDOWS = codecs.getencoder("cp1252")  # looked up now: a worker can import nothing
# Where PDFDocEncoding, which files before AES-256 should use, differs from Latin-1.
_PDF_DOC = {ord(letter): n for n, letter in enumerate("•†‡…—–ƒ⁄‹›−‰„“”‘’‚™ﬁﬂŁŒŠŸŽıłœšž", 0x80)}
_PDF_DOC[ord("€")] = 0xA0


def spellings(password: str | None) -> list[bytes | None]:
    if not password or "\0" in password:  # PDFium would try only what comes before that
        return [None]
    # An accent may have been typed as one character or as two.
    forms = [password, *(unicodedata.normalize(form, password) for form in ("NFKC", "NFD"))]
    found = [form.encode(errors="replace") for form in forms]
    composed = unicodedata.normalize("NFC", password)
    with contextlib.suppress(UnicodeError):
        found.append(composed.translate(_PDF_DOC).encode("latin-1"))
    with contextlib.suppress(UnicodeError):
        found.append(_WINDOWS(composed)[0])
    # No password is tried last: a file that has only an owner's password opens without one.
    return [*(secret + b"\0" for secret in dict.fromkeys(found)), None]
