"""The numerals that Word shows, and the text that it does not."""

import pytest
from helpers import needs_documents
from word_builder import definition, item, lvl, num, p, r, style, tags, tbl, texts, tr

pytestmark = needs_documents

NUMERALS = {
    "chineseCountingThousand": {15: "十五", 100: "一百", 105: "一百零五", 110: "一百一十"},
    "taiwaneseCountingThousand": {20: "二十", 1001: "一千零一", 1010: "一千零一十"},
    "chineseCounting": {21: "二十一", 105: "一〇五"},
    "chineseLegalSimplified": {12: "壹拾贰", 103: "壹佰零叁"},
    "japaneseCounting": {100: "百", 115: "百十五", 2001: "二千一"},
    "koreanCounting": {11: "십일", 200: "이백"},
    "koreanLegal": {21: "스물하나"},
    "koreanDigital": {10: "일영"},
    "ideographZodiacTraditional": {1: "甲子", 11: "甲戌"},
}


@pytest.mark.parametrize("form", NUMERALS)
def test_east_asian_numerals(form):
    for start, numeral in NUMERALS[form].items():
        numbering = definition(0, lvl(0, "%1", form, start)) + num(1, 0)
        assert texts(item("x"), numbering=numbering) == [f"{numeral} x"]


def effect(name, colour):
    return f"<w14:{name}><w14:solidFill>{colour}</w14:solidFill></w14:{name}>"


WHITE, BLACK = (f'<w14:srgbClr w14:val="{colour}"/>' for colour in ("FFFFFF", "000000"))
CLEAR = '<w14:srgbClr w14:val="000000"><w14:alpha w14:val="100000"/></w14:srgbClr>'
NO_FILL = "<w14:textFill><w14:noFill/></w14:textFill>"
THEME = (
    '<a:themeElements><a:clrScheme><a:lt1><a:sysClr val="window" lastClr="FFFFFF"/></a:lt1>'
    '<a:accent1><a:srgbClr val="FEFEFE"/></a:accent1>'
    '<a:accent2><a:srgbClr val="0000FF"/></a:accent2></a:clrScheme></a:themeElements>'
)


@pytest.mark.parametrize(
    ("look", "is_shown"),
    [
        ('<w:color w:val="000000" w:themeColor="background1"/>', False),
        ('<w:color w:val="000000" w:themeColor="accent1"/>', False),
        ('<w:color w:val="000000" w:themeColor="accent2" w:themeTint="00"/>', False),
        ('<w:color w:val="FFFFFF" w:themeColor="text1"/>', True),
        ('<w:color w:val="FFFFFF" w:themeColor="background1" w:themeShade="80"/>', True),
        (tags(color="FFFFFF") + '<w:shd w:fill="FFFFFF" w:themeFill="accent2"/>', True),
        (NO_FILL, False),
        (effect("textFill", WHITE), False),
        (effect("textFill", '<w14:schemeClr w14:val="bg1"/>'), False),
        (effect("textFill", CLEAR), False),
        (tags(color="FFFFFF") + effect("textFill", BLACK), True),
        (NO_FILL + effect("textOutline", BLACK), True),
        (tags(color="FFFFFF") + effect("textOutline", BLACK), True),
        (tags(color="FFFFFF") + effect("textOutline", WHITE), False),
        (tags(color="FFFFFF") + "<w14:textOutline><w14:noFill/></w14:textOutline>", False),
        (tags(color="FFFFFF", emboss=1), True),
        (tags(sz=2, szCs=24, rtl=1), True),
        (tags(sz=24, szCs=2, cs=1), False),
        (tags(sz=24, szCs=2), True),
    ],
)
def test_colours_fills_and_sizes_decide_what_is_shown(look, is_shown):
    assert texts(p("a", r("b", look)), theme=THEME) == ["ab" if is_shown else "a"]


HIDING = f"<w:rPr>{tags(vanish=1)}</w:rPr>"


@pytest.mark.parametrize(
    ("properties", "options", "expected"),
    [
        (HIDING, "0000", ["c"]),
        (f'<w:tblStylePr w:type="lastRow">{HIDING}</w:tblStylePr>', "0040", ["a", "c"]),
        (f'<w:tblStylePr w:type="lastRow">{HIDING}</w:tblStylePr>', "0020", ["a", "b", "c"]),
    ],
)
def test_a_tables_style_may_hide_text(properties, options, expected):
    body = tbl(tr("a"), tr("b"), tblStyle="T", tblLook=options) + p("c")
    assert texts(body, styles=style("T", properties, "table")) == expected
