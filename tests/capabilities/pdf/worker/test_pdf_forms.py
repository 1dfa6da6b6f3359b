"""What was filled in shows in the text, in the picture and in `formFields`."""

import pytest
from pdf_builder import Pdf, has_ink, opened, show, string

BOX = (150, 695, 350, 713)
TALL = (150, 660, 350, 713)
TICK = (150, 697, 164, 711)
MULTILINE, SECRET, RADIO, BUTTON, COMBO, MULTIPLE = (1 << n for n in (12, 13, 15, 16, 17, 21))
PORTS = "/Opt[[(osl)(Oslo)][(ber)(Bergen)][(tro)(Tromso)]]"


class Form(Pdf):
    def __init__(self):
        super().__init__()
        self.widgets, self.fields = [], []

    def widget(self, entries, box=BOX, parent=None):
        entries += f"/Parent {parent}" if parent else ""
        rectangle = " ".join(map(str, box))
        self.widgets.append(self.add(f"<</Type/Annot/Subtype/Widget/Rect[{rectangle}]{entries}>>"))
        self.fields += [] if parent else self.widgets[-1:]
        return self.widgets[-1]

    def states(self, on):
        ticked, empty = (self.form(c, "/BBox[0 0 14 14]") for c in ("3 3 8 8 re f", ""))
        return f"/AP<</N<</{on} {ticked}/Off {empty}>>>>"

    def done(self, entries="", page=""):
        defaults = f"/DA(/F1 10 Tf 0 g)/DR<</Font<<{self.fonts}>>>>"
        self.catalog = f"/AcroForm<</Fields[{' '.join(self.fields)}]{defaults}{entries}>>"
        content = show("Above", y=740) + show("Label:") + show("Below", y=600)
        return self.page(content, f"/Annots[{' '.join(self.widgets)}]{page}")


def check(document, fields, shown):
    assert document.formFields == fields
    assert document.pageText(1).unwrap() == f"Above\n{f'Label: {shown}'.strip()}\nBelow"
    assert all(word in document.pageMarkdown(1).unwrap() for word in shown.split())


FIELDS = {
    "text": ("/FT/Tx/V(Blue Heron)", BOX, "Blue Heron", "Blue Heron"),
    "accents": (f"/FT/Tx/V{string('Zoë 5 €')}", BOX, "Zoë 5 €", "Zoë 5 €"),
    "comb": (f"/FT/Tx/Ff {1 << 24}/MaxLen 6/V(N12345)", BOX, "N12345", "N12345"),
    "lines": (f"/FT/Tx/Ff {MULTILINE}/V(Pier 4\\rOslo)", TALL, "Pier 4\nOslo", "Pier 4\nOslo"),
    "combo": (f"/FT/Ch/Ff {COMBO}/Opt[(Oslo)(Bergen)]/V(Bergen)", BOX, "Bergen", "Bergen"),
    "combo with codes": (f"/FT/Ch/Ff {COMBO}{PORTS}/V(ber)", BOX, "ber", "Bergen"),
    "combo typed into": (f"/FT/Ch/Ff {COMBO | 1 << 18}{PORTS}/V(Molde)", BOX, "Molde", "Molde"),
    "list": (f"/FT/Ch{PORTS}/V(ber)", TALL, "ber", "Bergen"),
    "list of two": (
        f"/FT/Ch/Ff {MULTIPLE}{PORTS}/V[(osl)(tro)]",
        TALL,
        "Oslo, Tromso",
        "Oslo, Tromso",
    ),
}


@pytest.mark.parametrize("kind", FIELDS)
@pytest.mark.parametrize("flag", ["", "/NeedAppearances true"])
def test_a_field_with_no_appearance(kind, flag, tmp_path):
    entries, box, value, shown = FIELDS[kind]
    form = Form()
    form.widget(f"/T(it){entries}", box)
    with opened(tmp_path, form.done(flag)) as document:
        check(document, {"it": value}, shown)
        assert has_ink(document, box)


@pytest.mark.parametrize(
    ("drawn", "flag"), [("Blue Heron", ""), ("", "/NeedAppearances true")], ids=["own", "stale"]
)
def test_a_field_with_an_appearance_is_read_once(drawn, flag, tmp_path):
    form = Form()
    appearance = form.form(show(drawn, x=2, y=5), "/BBox[0 0 200 18]")
    form.widget(f"/T(it)/FT/Tx/V(Blue Heron)/AP<</N {appearance}>>")
    with opened(tmp_path, form.done(flag)) as document:
        check(document, {"it": "Blue Heron"}, "Blue Heron")
        assert has_ink(document, BOX)


@pytest.mark.parametrize(("state", "shown"), [("Ja", "☒"), ("Off", "☐")])
@pytest.mark.parametrize("flag", ["", "/NeedAppearances true"])
def test_a_checkbox(state, shown, flag, tmp_path):
    form = Form()
    form.widget(f"/T(it)/FT/Btn/V/{state}/AS/{state}{form.states('Ja')}", TICK)
    with opened(tmp_path, form.done(flag)) as document:
        check(document, {"it": state}, shown)
        assert has_ink(document, TICK) == (state == "Ja")


@pytest.mark.parametrize("entries", ["/V/Yes", "/V/Yes/AS/Yes", "/V(Yes)"])
def test_a_checkbox_that_a_program_ticked_without_drawing_it(entries, tmp_path):
    form = Form()
    form.widget(f"/T(it)/FT/Btn{entries}", TICK)
    with opened(tmp_path, form.done("/NeedAppearances true")) as document:
        check(document, {"it": "Yes"}, "☒")
        assert has_ink(document, TICK)


@pytest.mark.parametrize(("value", "read"), [("Ja", "Ja"), ("No", "Off")])
def test_a_checkbox_whose_state_was_not_changed_with_its_value(value, read, tmp_path):
    form = Form()
    form.widget(f"/T(it)/FT/Btn/V/{value}/AS/Off{form.states('Ja')}", TICK)
    with opened(tmp_path, form.done()) as document:
        assert has_ink(document, TICK) == (read == "Ja")
        check(document, {"it": read}, "☒" if read == "Ja" else "☐")


@pytest.mark.parametrize("bottom", [670, 696], ids=["with room", "full"])
def test_a_field_of_two_lines_follows_a_label_that_is_set_lower(bottom, tmp_path):
    form = Form()
    form.widget(f"/T(it)/FT/Tx/Ff {MULTILINE}/V(Pier 4\\rOslo)", (150, bottom, 350, 722))
    with opened(tmp_path, form.done()) as document:
        check(document, {"it": "Pier 4\nOslo"}, "Pier 4\nOslo")
        if bottom == 670:
            assert document.pageMarkdown(1).unwrap().split()[1:5] == ["Label:", "Pier", "4", "Oslo"]


def test_radio_buttons(tmp_path):
    form = Form()
    form.fields.append(group := form.add())
    second = (200, 697, 214, 711)
    kids = form.widget(f"/AS/Off{form.states('sea')}", TICK, group)
    kids += " " + form.widget(f"/AS/air{form.states('air')}", second, group)
    form.put(group, f"<</T(by)/FT/Btn/Ff {RADIO}/V/air/Kids[{kids}]>>")
    with opened(tmp_path, form.done()) as document:
        check(document, {"by": "air"}, "☐ ☒")
        assert (has_ink(document, TICK), has_ink(document, second)) == (False, True)


def test_nested_names_and_a_value_that_two_widgets_share(tmp_path):
    form = Form()
    form.fields.append(ship := form.add())
    name = form.add()
    kids = [form.widget("", (x, 695, x + 90, 713), name) for x in (150, 250)]
    form.put(name, f"<</T(name)/Parent {ship}/V(Heron)/Kids[{' '.join(kids)}]>>")
    form.put(ship, f"<</T(ship)/FT/Tx/Kids[{name}]>>")
    with opened(tmp_path, form.done()) as document:
        check(document, {"ship.name": "Heron"}, "Heron Heron")


@pytest.mark.parametrize(
    ("entries", "fields"),
    [
        ("/FT/Tx", {"it": ""}),
        ("/FT/Tx/V(unseen)/F 2", {"it": "unseen"}),
        (f"/FT/Tx/V(unseen)/Ff {SECRET}", {"it": "********"}),
        (f"/FT/Tx/Ff {SECRET}", {"it": ""}),
        (f"/FT/Btn/Ff {BUTTON}", {}),
        ("/FT/Sig", {}),
    ],
    ids=["empty", "hidden", "password", "no password", "button", "signature"],
)
def test_what_the_page_does_not_show_is_not_in_its_text(entries, fields, tmp_path):
    form = Form()
    form.widget(f"/T(it){entries}")
    with opened(tmp_path, form.done()) as document:
        check(document, fields, "")


def test_a_field_on_a_later_page_that_is_turned_and_cropped(tmp_path):
    form = Form().page(show("Cover"))
    form.widget("/T(in)/FT/Tx/V(Heron)")
    form.widget("/T(out)/FT/Tx/V(Gull)", (150, 100, 350, 118))
    with opened(tmp_path, form.done(page="/Rotate 90/CropBox[0 500 612 792]")) as document:
        assert document.formFields == {"in": "Heron", "out": "Gull"}
        assert document.pageText(2).unwrap() == "Above\nLabel: Heron\nBelow"


def test_a_page_that_was_copied_without_its_form(tmp_path):
    form = Form()
    form.fields.append(parent := form.add())
    form.put(parent, f"<</T(it)/FT/Tx/V(Heron)/Kids[{form.widget('', BOX, parent)}]>>")
    form.widget(f"/T(ok)/FT/Btn/V/Yes/AS/Yes{form.states('Yes')}", (360, 697, 374, 711))
    form.done().catalog = ""
    with opened(tmp_path, form) as document:
        assert document.pageText(1).unwrap() == "Above\nLabel: Heron ☒\nBelow"
    with opened(tmp_path, form) as document:
        assert document.formFields == {"it": "Heron", "ok": "Yes"}


def test_a_note_that_was_typed_onto_the_page(tmp_path):
    form = Form()
    form.widgets.append(form.add("<</Subtype/FreeText/Rect[150 695 350 713]/Contents(Heron)>>"))
    with opened(tmp_path, form.done()) as document:
        check(document, {}, "Heron")
