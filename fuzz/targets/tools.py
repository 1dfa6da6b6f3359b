"""What a model passes to a tool."""

import itertools
import json
import time

from capsand.runtime.tools import cursors
from capsand.runtime.tools.answers import failure_answer
from capsand.runtime.tools.selection import Selection, parse_pages
from capsand.runtime.tools.toolbox import _TOOLS
from capsand.sandbox.results import UnwrapError

from ..target import as_text, target

_JSON = ["null", "true", "NaN", "1e999", "2.0", "-1", "[]", "{}", '"\\ud800"', '""', ",", "9" * 20]
_TYPES = {"integer": int, "string": str, "boolean": bool, "array": list}
_SCHEMAS = {tool.name: tool.schema() for tool in _TOOLS}


@target("1,3,5-7", '["2", "9 – 12"]', "4-8,1-20,6", words=["-", "–", ",", "9" * 12], stretch=20_000)
def page_ranges(data: bytes) -> None:
    """Refused, or written back as the same pages, which `without_repeats` gives in order."""
    try:
        pages = parse_pages(as_text(data), "invalid_page_range")
    except UnwrapError as refusal:
        assert len(refusal.error) < 400
        return
    if pages is not None:
        assert parse_pages(str(pages), "invalid_page_range") == pages
        once = pages.without_repeats()
        assert all(a[1] < b[0] for a, b in itertools.pairwise(sorted(once.ranges)))
        if len(pages) < 10_000:
            assert list(once) == list(dict.fromkeys(pages))


@target('[1,"read_pages",NOW,"f","s","",false,[1,4,9,9],0,false,0]', words=_JSON)
def cursor(data: bytes) -> None:
    """Refused, or sound and the same when issued again. Anyone can make the checksum."""
    body = data.replace(b"NOW", b"%d" % time.time())
    for text in (as_text(data), cursors.sealed(body)):
        try:
            found = cursors.decode(text, "read_pages")
        except UnwrapError as refusal:
            assert refusal.code == "invalid_cursor"
        else:
            assert found.offset >= 0 and len(found.rest) > 0
            assert found.rest.first_outside(1 << 32) is None
            if len(again := found.encode()) < 100_000:  # escapes can make a forged one longer
                assert cursors.decode(again, "read_pages") == found


@target(
    '{"filePath":"a.pdf","pages":[1,"2-3"],"maxPages":"5","ocr":"true","cursor":null}',
    '{"filePath":"a.pdf","query":"x","matchMode":"exact","maxResults":2.0}',
    '{"path":"a.pdf","page":1,"dpi":72}',
    '{"code":"1","session":"s"}',
    words=[*_JSON, *(f'"{name}":' for s in _SCHEMAS.values() for name in s["properties"])],
)
def tool_arguments(data: bytes) -> None:
    """Refused in a short answer, or of the types and within the bounds of the tool's schema."""
    try:
        arguments = json.loads(data)
    except (ValueError, RecursionError):
        return
    for tool in _TOOLS if isinstance(arguments, dict) else ():
        try:
            bound = tool.bind(arguments)
            if "pages" in bound:
                assert isinstance(parse_pages(bound["pages"], "invalid_argument"), Selection | None)
        except UnwrapError as refusal:
            assert len(failure_answer(refusal).text.encode()) < 10_000
            continue
        assert set(_SCHEMAS[tool.name]["required"]) <= bound.keys()
        for name, value in bound.items():
            schema = _SCHEMAS[tool.name]["properties"][name]
            assert type(value) in [_TYPES[one["type"]] for one in schema.get("anyOf", [schema])]
            assert value in schema.get("enum", [value])
            if "minimum" in schema:
                assert schema["minimum"] <= value <= schema.get("maximum", value)
