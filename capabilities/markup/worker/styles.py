"""Cleans CSS, which nh3 leaves alone. Cleaned CSS loads nothing, and styles only its own display.

`scope` is the class of the display's outermost element. It is also the prefix of the display's ids.
"""

from collections.abc import Iterable
from typing import Any

import tinycss2

# Other functions, such as image-set(), can fetch a file.
_FUNCTIONS = """
    blur calc circle clamp color color-mix conic-gradient drop-shadow hsl hsla hwb inset lab lch
    linear-gradient matrix max min minmax oklab oklch polygon radial-gradient repeat
    repeating-linear-gradient rgb rgba rotate scale scalex scaley skewx skewy translate translatex
    translatey var
"""
_SAFE_FUNCTIONS = frozenset(_FUNCTIONS.split())
_STARTS_A_SELECTOR = ("ident", "hash", "[] block")
_SKIP = {"skip_comments": True, "skip_whitespace": True}


def sheet(css: str, scope: str) -> str:
    """Clean a style sheet. At-rules are dropped, since they load files or define global names."""
    rules = []
    for rule in tinycss2.parse_stylesheet(css, **_SKIP):
        if rule.type == "qualified-rule" and (selectors := _selectors(rule.prelude, scope)):
            text = f"{selectors} {{{declarations(rule.content, scope)}}}"
            # Without these characters, the text means the same in HTML and in SVG.
            rules += [] if "<" in text or "&" in text else [text]
    return "\n".join(rules)


def declarations(css: Any, scope: str, only: tuple[str, ...] = ("",)) -> str:
    """Keep the safe declarations of the properties whose names start with one of `only`."""
    kept = [
        each.serialize()
        for each in tinycss2.parse_blocks_contents(css, **_SKIP)
        if each.type == "declaration" and each.lower_name.startswith(only)
        if _make_safe(each.value, scope)
    ]
    return "; ".join(kept)


def value(css: str, scope: str) -> str | None:
    tokens = tinycss2.parse_component_value_list(css, skip_comments=True)
    return str(tinycss2.serialize(tokens)) if _make_safe(tokens, scope) else None


def _make_safe(tokens: list[Any], scope: str) -> bool:
    """Point each url(#id) to the renamed id. Return False if the value can't be kept."""
    for place, token in enumerate(tokens):
        is_quoted_url = token.type == "function" and token.lower_name == "url"
        if token.type == "url" or is_quoted_url:
            address = tinycss2.serialize(token.arguments) if is_quoted_url else token.value
            if not (address := address.strip("\"' ")).startswith("#"):
                return False
            url = f"url(#{tinycss2.serialize_identifier(f'{scope}-{address[1:]}')})"
            tokens[place] = tinycss2.parse_one_component_value(url)
            if tokens[place].type != "url":
                return False
        elif token.type == "function":
            if token.lower_name not in _SAFE_FUNCTIONS or not _make_safe(token.arguments, scope):
                return False
        elif token.type in ("() block", "[] block"):
            if not _make_safe(token.content, scope):
                return False
        elif token.type in ("error", "{} block", "at-keyword"):
            return False
    return True


def _selectors(prelude: list[Any], scope: str) -> str:
    """Scope each selector. Drop any that starts with a combinator, as `~ div` would escape."""
    groups: list[list[Any]] = [[]]
    for token in prelude:
        if token == ",":
            groups.append([])
        elif token.type != "comment" and (groups[-1] or token.type != "whitespace"):
            groups[-1].append(token)
    return ", ".join(
        f".{scope} {tinycss2.serialize(group).strip()}"
        for group in groups
        if group and (group[0].type in _STARTS_A_SELECTOR or group[0] in (".", "*", ":"))
        if _rename_ids(group, scope)
    )


def _rename_ids(tokens: Iterable[Any], scope: str) -> bool:
    """Prefix each `#id` with the scope. Return False if the selector is malformed."""
    for token in tokens:
        if token.type == "hash":
            token.value, token.is_identifier = f"{scope}-{token.value}", True
        inner = getattr(token, "arguments", None) or getattr(token, "content", ())
        if token.type == "error" or not _rename_ids(inner, scope):
            return False
    return True
