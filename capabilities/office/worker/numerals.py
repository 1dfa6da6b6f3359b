"""Writes the number of a list item or a note, in a format that Word names, such as "lowerRoman"."""

from collections.abc import Callable

_LARGEST = 9999  # above it, letters would repeat without bound
_ROMAN_VALUES = (1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1)
_ROMAN_SIGNS = ("M", "CM", "D", "CD", "C", "XC", "L", "XL", "X", "IX", "V", "IV", "I")
_HEBREW_VALUES = (400, 300, 200, 100, *range(90, 0, -10), *range(9, 0, -1))
_LATIN, _RUSSIAN = "abcdefghijklmnopqrstuvwxyz", "абвгдежзиклмнопрстуфхцчшщыэюя"
_HAN, _HAN_POWERS = "〇一二三四五六七八九", "十百千"
_HANGUL = "영일이삼사오육칠팔구"
_KOREAN_UNITS = ("", "하나", "둘", "셋", "넷", "다섯", "여섯", "일곱", "여덟", "아홉")
_KOREAN_TENS = ("", "열", "스물", "서른", "마흔", "쉰", "예순", "일흔", "여든", "아흔")
_AIUEO = (
    "アイウエオカキクケコサシスセソタチツテトナニヌネノハヒフヘホマミムメモヤユヨラリルレロワヲン"
)
_IROHA = (
    "イロハニホヘトチリヌルヲワカヨタレソツネナラムウヰノオクヤマケフコエテアサキユメミシヱヒモセス"
)

# After the last letter come the doubled ones: y, z, aa, bb.
_ALPHABETS = {
    "lowerLetter": _LATIN,
    "upperLetter": _LATIN.upper(),
    "russianLower": _RUSSIAN,
    "russianUpper": _RUSSIAN.upper(),
    "chicago": "*†‡§",
    "arabicAlpha": "أبتثجحخدذرزسشصضطظعغفقكلمنهوي",
    "arabicAbjad": "أبجدهوزحطيكلمنسعفصقرشتثخذضظغ",
    "thaiLetters": "กขคงจฉชซฌญฎฏฐฑฒณดตถทธนบปผฝพฟภมยรลวศษสหฬอฮ",
}
# After the last sign come plain numbers.
_SIGNS = {
    "decimalEnclosedCircle": "①②③④⑤⑥⑦⑧⑨⑩⑪⑫⑬⑭⑮⑯⑰⑱⑲⑳",
    "decimalEnclosedCircleChinese": "①②③④⑤⑥⑦⑧⑨⑩",
    "decimalEnclosedParen": "⑴⑵⑶⑷⑸⑹⑺⑻⑼⑽⑾⑿⒀⒁⒂⒃⒄⒅⒆⒇",
    "decimalEnclosedFullstop": "⒈⒉⒊⒋⒌⒍⒎⒏⒐⒑⒒⒓⒔⒕⒖⒗⒘⒙⒚⒛",
    "ideographTraditional": "甲乙丙丁戊己庚辛壬癸",
    "ideographZodiac": "子丑寅卯辰巳午未申酉戌亥",
    "hebrew2": "אבגדהוזחטיכלמנסעפצקרשת",
    "ganada": "가나다라마바사아자차카타파하",
    "chosung": "ㄱㄴㄷㄹㅁㅂㅅㅇㅈㅊㅋㅌㅍㅎ",
    **dict.fromkeys(("aiueo", "aiueoFullWidth"), _AIUEO),
    **dict.fromkeys(("iroha", "irohaFullWidth"), _IROHA),
}
_DIGITS = {
    **dict.fromkeys(("decimalFullWidth", "decimalFullWidth2"), "０１２３４５６７８９"),
    **dict.fromkeys(("ideographDigital", "taiwaneseDigital", "japaneseDigitalTenThousand"), _HAN),
    "koreanDigital": _HANGUL,
    "koreanDigital2": "零" + _HAN[1:],
    "thaiNumbers": "๐๑๒๓๔๕๖๗๘๙",
    "hindiNumbers": "०१२३४५६७८९",
}
_UNITS = (
    *("", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven"),
    *("twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen"),
)
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_ORDINAL_ENDINGS = {
    "one": "first",
    "two": "second",
    "three": "third",
    "ve": "fth",
    "eight": "eighth",
    "nine": "ninth",
    "y": "ieth",
}


def numeral(number: int, form: str) -> str:
    """Write a number in a format. An unknown format gives the plain number."""
    if form == "none":
        return ""
    if form.startswith("0"):  # a custom format, such as "001, 002, 003, ..."
        return str(number).zfill(min(len(form.partition(",")[0]), 9))
    if form == "decimalZero":
        return f"{number:02}"
    if not 0 < number <= _LARGEST:
        return str(number)
    if letters := _ALPHABETS.get(form):
        rounds, place = divmod(number - 1, len(letters))
        return letters[place] * (rounds + 1)
    if number <= len(signs := _SIGNS.get(form, "")):
        return signs[number - 1]
    if digits := _DIGITS.get(form):
        return "".join(digits[int(digit)] for digit in str(number))
    return _WRITERS.get(form, str)(number)


def _added_up(number: int, values: tuple[int, ...], signs: tuple[str, ...] | str) -> str:
    text = ""
    for amount, sign in zip(values, signs, strict=True):
        times, number = divmod(number, amount)
        text += sign * times
    return text


def _hebrew(number: int) -> str:
    text = _added_up(number, _HEBREW_VALUES, _SIGNS["hebrew2"][::-1])
    return text.replace("יה", "טו").replace("יו", "טז")  # 15 and 16 are written as 9 + 6 and 9 + 7


def _counted(number: int, digits: str, powers: str, bare: int, zero: str = "") -> str:
    """Write a number with signs for ten, a hundred and a thousand, as East Asian languages do.

    The first `bare` of those signs stand without a "one". Chinese also has a `zero` for the places
    that are skipped, and drops the "one" only at the start: 十五, but 一百一十五 and 一百零五.
    """
    text, has_skipped = "", False
    for place, digit in reversed([*enumerate(map(int, reversed(str(number))))]):
        if digit:
            is_bare = digit == 1 and 0 < place <= bare and not (zero and text)
            text += zero * has_skipped + digits[digit] * (not is_bare) + ("", *powers)[place]
        has_skipped = not digit
    return text


def _counted_below_a_hundred(number: int) -> str:
    if number >= 100:
        return numeral(number, "ideographDigital")
    return _counted(number, _HAN, _HAN_POWERS, 1)


def _native_korean(number: int) -> str:
    """Write a native Korean numeral. Those end at 99, and Sino-Korean numerals follow."""
    if number >= 100:
        return numeral(number, "koreanCounting")
    return _KOREAN_TENS[number // 10] + _KOREAN_UNITS[number % 10]


def _ordinal(number: int) -> str:
    is_teen = number % 100 in (11, 12, 13)
    return f"{number}{'th' if is_teen else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"


def _in_words(number: int) -> str:
    for amount, name in (1000, "thousand"), (100, "hundred"):
        if number >= amount:
            return f"{_UNITS[number // amount]} {name} {_in_words(number % amount)}".strip()
    if number < len(_UNITS):
        return _UNITS[number]
    return f"{_TENS[number // 10 - 2]}-{_UNITS[number % 10]}".strip("-")


def _ordinal_in_words(number: int) -> str:
    words = _in_words(number)
    ending = next(filter(words.endswith, _ORDINAL_ENDINGS), "")
    return words.removesuffix(ending) + _ORDINAL_ENDINGS.get(ending, "th")


_WRITERS: dict[str, Callable[[int], str]] = {
    "upperRoman": lambda number: _added_up(number, _ROMAN_VALUES, _ROMAN_SIGNS),
    "lowerRoman": lambda number: numeral(number, "upperRoman").lower(),
    "ordinal": _ordinal,
    "cardinalText": lambda number: _in_words(number).capitalize(),
    "ordinalText": lambda number: _ordinal_in_words(number).capitalize(),
    "numberInDash": "- {} -".format,
    "hex": "{:X}".format,
    "hebrew1": _hebrew,
    **dict.fromkeys(("chineseCounting", "taiwaneseCounting"), _counted_below_a_hundred),
    **dict.fromkeys(
        ("chineseCountingThousand", "taiwaneseCountingThousand"),
        lambda number: _counted(number, _HAN, _HAN_POWERS, 1, "零"),
    ),
    "chineseLegalSimplified": lambda n: _counted(n, "零壹贰叁肆伍陆柒捌玖", "拾佰仟", 0, "零"),
    "ideographLegalTraditional": lambda n: _counted(n, "零壹貳參肆伍陸柒捌玖", "拾佰仟", 0, "零"),
    "japaneseCounting": lambda number: _counted(number, _HAN, _HAN_POWERS, 3),
    "japaneseLegal": lambda number: _counted(number, "〇壱弐参四伍六七八九", "拾百阡", 0),
    "koreanCounting": lambda number: _counted(number, _HANGUL, "십백천", 3),
    "koreanLegal": _native_korean,
    "ideographZodiacTraditional": lambda number: (
        _SIGNS["ideographTraditional"][(number - 1) % 10]
        + _SIGNS["ideographZodiac"][(number - 1) % 12]
    ),
}
