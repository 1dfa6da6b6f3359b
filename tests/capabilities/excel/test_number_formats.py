"""A number's text is what Excel shows for its format."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from capsand.capabilities.office.worker.number_formats import number_format, shows_all_of

ACCOUNTING = '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)'
INDIAN = r"[>=10000000]##\,##\,##\,##0;[>=100000]##\,##\,##0;##,##0"
PHONE = r"[<=9999999]###\-####;\(###\)\ ###\-####"
MOMENT = 45351.545243055556  # 29 February 2024, 13:05:09


@pytest.mark.parametrize(
    ("code", "number", "text"),
    [
        ("General", 0.1 + 0.2, "0.3"),
        ("General", 0.00001, "0.00001"),
        ("G/標準", 1234.5, "1234.5"),
        ('General" kg"', -2.5, "-2.5 kg"),
        ("@", 12, "12"),
        ("[$€-407]#,##0.00", 4200, "€4,200.00"),
        ("#,##0.00\\ [$€-1]", -4200, "-4,200.00 €"),
        ('"¥"#,##0', 4200, "¥4,200"),
        ("00000", 1841, "01841"),
        ("000-00-0000", 12345678, "012-34-5678"),
        ("0%", 0.25, "25%"),
        ("0.0%", 0.0595, "6.0%"),
        ("0.00", 2.675, "2.68"),
        ("0", 0.5, "1"),
        ("0.0", -0.01, "0.0"),
        ("#.##", 0.5, ".5"),
        (".00", 12.3, "12.30"),
        ("#,###", 0, ""),
        ('0.0,,"M"', 4_250_000, "4.3M"),
        ("#,##0,", 1_234_567, "1,235"),
        ("0", 12345678901234567891, "12345678901234567891"),
        ("0.00 EUR", 1234.5, "1234.50 EUR"),
        ("GBP #,##0.00", 1234.5, "GBP 1,234.50"),
        ("0.0 mm", 3, "3.0 mm"),
        ("0.00E+00", 99999, "1.00E+05"),
        ("0.00E+00", 0.00012, "1.20E-04"),
        ("0.00E+00", 0, "0.00E+00"),
        ("##0.0E+0", 12345, "12.3E+3"),
        ("# ?/?", 1.25, "1 1/4"),
        ("# ?/?", -0.5, "-1/2"),
        ("# ?/?", 1.999, "2"),
        ("?/8", 1.5, "12/8"),
        ("# ??/100", 0.07, "7/100"),
        (ACCOUNTING, 1234.5, "$1,234.50"),
        (ACCOUNTING, -1234.5, "$(1,234.50)"),
        (ACCOUNTING, 0, "$-"),
        ("0;[Red]0", -5, "5"),
        (";;;", 5, ""),
        ('"Yes";"Yes";"No"', 0, "No"),
        (INDIAN, 12345678, "1,23,45,678"),
        (INDIAN, -1234, "-1,234"),
        (PHONE, 5551234, "555-1234"),
        (PHONE, 2125551234, "(212) 555-1234"),
        ("dd/mm/yyyy hh:mm:ss", MOMENT, "29/02/2024 13:05:09"),
        ("ddd d mmm yy, h:mm AM/PM", MOMENT, "Thu 29 Feb 24, 1:05 PM"),
        ("yyyy-mm-ddThh:mm:ssZ", MOMENT, "2024-02-29T13:05:09Z"),
        ("[$-F800]dddd\\,\\ mmmm\\ dd\\,\\ yyyy", MOMENT, "Thursday, February 29, 2024"),
        ("mm:ss.00", 61.256 / 86400, "01:01.26"),
        ("[h]:mm", 1.5, "36:00"),
        ("[mm]:ss", -1 / 24, "-60:00"),
        ("m/d/yyyy", 59, "2/28/1900"),
        ('[$-411]ggge"年"m"月"d"日"', MOMENT, "令和6年2月29日"),
        ("[$-404]e/m/d", MOMENT, "113/2/29"),
        ("[$-107041E]d/m/yyyy", MOMENT, "29/2/2567"),
        ("ว/ด/ปปปป", MOMENT, "29/2/2567"),
        # Excel shows #### for the first, and a lunar date for the second.
        ("m/d/yyyy", -1, None),
        ("[$-1060401]d/m/yyyy", MOMENT, None),
    ],
)
def test_a_number_is_written_by_its_format(code, number, text):
    assert number_format(0, code, False).of_number(number) == text


@pytest.mark.parametrize(
    ("code", "text"), [(ACCOUNTING, " a "), ('"No. "@', "No.  a"), (";;;", ""), ("0.0", " a ")]
)
def test_a_text_has_a_section_of_its_own(code, text):
    assert number_format(0, code, False).of_text(" a ") == text


@pytest.mark.parametrize(
    ("shown", "number", "is_whole"),
    [("€4,200.00", 4200, True), ("25%", 0.25, True), ("(5)", -5, True), ("-", 0, True),
     ("1.2", 1.234, False), ("5", -5, False), ("4.3M", 4_250_000, False), ("", 7, False),
     ("5", 5000, False), ("1.2", 1_200_000.0, False), ("12 (net)", -12, False), ("12-", -12, True)],
)  # fmt: skip
def test_a_text_may_leave_part_of_its_number_out(shown, number, is_whole):
    assert shows_all_of(shown, number) == is_whole


PIECES = [*'0#?.,/%@;"\\_*[] -:1ymdhsegb', "E+", "AM/PM", "General", "[h]", "[>1]", "[$-411]"]


@settings(max_examples=1500, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join), st.floats(), st.booleans())
def test_no_code_and_no_number_raises(code, number, is_1904):
    form = number_format(0, code, is_1904)
    assert form.shown_as(number) in form.kinds
    assert isinstance(form.of_number(number), str | None)
