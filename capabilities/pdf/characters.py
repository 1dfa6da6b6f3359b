"""From the characters that a PDF's fonts give to those that a reader would type."""

import re
import unicodedata

CJK = "\u2e80-\u2fdf\u3000-\u30ff\u3400-\u9fff\uf900-\ufaff\uff00-\uffef\U00020000-\U0003134f"
FIRST_CJK = CJK[0]  # comparing with this rules out most text sooner than a search does
IS_CJK = re.compile(f"[{CJK}]")

_SURROGATE = re.compile("[\ud800-\udfff]")
_UNWANTED = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\ufeff\ufffe\uffff]")
# Ligatures, Arabic's positional forms, and the radicals that share a glyph with an ideograph.
_PRESENTATION = re.compile("[\ufb00-\ufdff\ufe70-\ufefc\u2f00-\u2fd5]+")
_PRIVATE = re.compile("[\ue000-\uf8ff]")
# Word's bullets, as the Symbol and Wingdings fonts number them.
_BULLETS = dict.fromkeys("\uf0b7\uf0a7\uf06c\uf06e\uf071\uf076\uf0d8\uf0fc", "•")
_RADICALS = str.maketrans(
    "⺠⻁⻄⻅⻆⻉⻋⻑⻓⻔⻘⻙⻚⻛⻜⻝⻢⻣⻤⻥⻦⻧⻨⻩⻫⻬⻭⻮⻯⻰⻲⻳",
    "民虎西见角贝车長长门青韦页风飞食马骨鬼鱼鸟卤麦黄斉齐歯齿竜龙亀龟",
)
# All that any of the above may change.
_SUSPECT = re.compile(f"[{_UNWANTED.pattern[1:-1]}\u2e80-\u2fdf\ud800-\uf8ff\ufb00-\ufefc]")


def is_clean(text: str) -> bool:
    return not _SUSPECT.search(text)


def cleaned(text: str) -> str:
    if is_clean(text):
        return text
    if not text.isascii():
        if _SURROGATE.search(text):
            text = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
        text = _PRESENTATION.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)
        text = _PRIVATE.sub(lambda found: _BULLETS.get(found[0], found[0]), text)
        text = text.translate(_RADICALS) if IS_CJK.search(text) else text
    return _UNWANTED.sub("", text)
