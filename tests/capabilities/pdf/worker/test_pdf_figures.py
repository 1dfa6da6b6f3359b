"""Which drawings are figures, and how they stand in the Markdown."""

import pytest
from pdf_builder import opened, show, turned
from pdf_pages import MORE, PROSE, ROWS, TABLE, cells, document, grid
from PIL import Image

CAPTION = "Figure 2. Ships by year, as the harbour master has counted them."
AXES = "100 620 m 100 500 l 340 500 l S "
CURVE = AXES + "100 510 m 180 580 l 260 540 l 340 610 l S "
BARS = AXES + "120 500 30 40 re f 180 500 30 110 re f 240 500 30 70 re f "
TICKS = "".join(show(str(2021 + n), x=124 + 60 * n, y=488, size=9) for n in range(3)) + "".join(
    show(str(50 * n), x=80, y=498 + 55 * n, size=9) for n in range(3)
)


@pytest.fixture
def pdf():
    return document()


@pytest.fixture
def read(tmp_path, pdf):
    """The blocks of the Markdown, and each figure's box and caption."""

    def read(*drawn, entries="", margins=True):
        with opened(tmp_path, pdf.page("".join(drawn), entries)) as pages:
            last = pages.pageCount
            figures = [
                (tuple(map(round, f.box)), f.caption) for f in pages.pageFigures(last).unwrap()
            ]
            return pages.pageMarkdown(last, margins).unwrap().split("\n\n"), figures

    return read


@pytest.fixture
def photo(pdf):
    return lambda *place: pdf.image(Image.new("L", (4, 4), 200), *place)


def test_an_image_stands_where_it_is_with_its_caption_once(read, photo):
    caption = show(
        "Figure 2. Ships by year, as the harbour", "master has counted them.", y=480, size=10
    )
    blocks, figures = read(show(*MORE, y=420), caption, photo(240, 120, 72, 500), show(*PROSE))
    assert blocks == [" ".join(PROSE), "![](72,172,312,292)", CAPTION, " ".join(MORE)]
    assert figures == [((72, 172, 312, 292), CAPTION)]


def test_a_caption_may_stand_above_and_a_sentence_is_none(read, photo):
    image = photo(240, 120, 72, 500)
    blocks, figures = read(show(*PROSE), show(CAPTION, y=630, size=10), image)
    assert (blocks[1:], figures[0][1]) == ([CAPTION, "![](72,172,312,292)"], CAPTION)
    assert read(image, show("Figure 2 shows the ships of each year.", y=480))[1][0][1] == ""


@pytest.mark.parametrize("chart", [CURVE, BARS], ids=["curve", "bars"])
def test_a_chart_takes_its_labels_out_of_the_prose(chart, read):
    name = turned(show("Ships", x=0, y=0, size=9), 1, 72, 540)
    blocks, [(box, caption)] = read(show(*PROSE[:2]), chart, TICKS, name, show(PROSE[2], y=440))
    target = ",".join(map(str, box))
    assert blocks == [" ".join(PROSE), f"![]({target})", "100\n50\n0\n2021 2022 2023\nShips"]
    assert (box, caption) == (pytest.approx((64, 171, 341, 306), abs=3), "")


def test_panels_share_a_caption_and_neighbours_have_their_own(read, photo):
    panels = photo(200, 120, 72, 500), photo(200, 120, 300, 500)
    assert read(*panels, show(CAPTION, x=130, y=480, size=10))[1] == [
        ((72, 172, 500, 292), CAPTION)
    ]
    captions = show("Fig. 1: Cranes", x=130, y=480), show("Fig. 2: Silos", x=360, y=480)
    assert read(*panels, *captions)[0] == [
        "![](72,172,272,292)",
        "Fig. 1: Cranes",
        "![](300,172,500,292)",
        "Fig. 2: Silos",
    ]


def test_a_column_is_read_to_its_end_beside_a_figure(read, photo):
    left = show(*PROSE, x=60, size=10), show(*MORE, x=60, y=630, size=10)
    right = show(*PROSE[::-1], x=320, size=10), photo(230, 100, 320, 560)
    blocks, _ = read(*right, *left)
    assert " ".join(blocks) == " ".join([*PROSE, *MORE, *PROSE[::-1], "![](320,132,550,232)"])


def test_the_box_is_what_is_shown_of_an_image(read, photo):
    cropped = f"q 72 500 100 60 re W n {photo(240, 120, 72, 500)} Q"
    blocks, figures = read(show(*PROSE), cropped, entries="/Rotate 90")
    assert (blocks[1], figures) == ("![](500,72,560,172)", [((500, 72, 560, 172), "")])


def test_a_page_without_text_has_its_figure_and_no_markdown(read, photo):
    assert read(photo(240, 120, 72, 500)) == ([""], [((72, 172, 312, 292), "")])


def test_a_logo_goes_with_the_margins(read, photo):
    page = photo(90, 30, 450, 745), show(*PROSE)
    assert "![](450,17,540,47)" in read(*page)[0]
    assert read(*page, margins=False)[0] == [" ".join(PROSE)]


def test_rules_shades_frames_and_icons_are_no_figures(read, photo):
    shades = "q .9 g 72 594 330 20 re f 72 554 330 20 re f Q "
    corners = "370 655 m 380 655 380 655 380 665 c 380 710 l 380 720 380 720 370 720 c "
    frame = f"{corners} 70 720 l 60 720 60 720 60 710 c 60 655 l h S"
    caption, icon = show("Exhibit 2. Cargo", y=622, size=10), photo(12, 12, 72, 400)
    blocks, figures = read(frame, show(*PROSE), caption, shades, grid(4, 3), cells(ROWS), icon)
    assert (blocks, figures) == ([" ".join(PROSE), "Exhibit 2. Cargo", TABLE], [])


def test_a_scan_or_a_background_behind_text_is_no_figure(read, photo):
    assert read(photo(612, 792), f"3 Tr {show(*PROSE)}") == ([" ".join(PROSE)], [])
    swirl = "q .9 g 0 200 m 300 700 400 100 612 790 c 612 100 l f Q"
    assert read(swirl, show("Harbour Review", y=400, size=30)) == (["# Harbour Review"], [])
