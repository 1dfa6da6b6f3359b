"""What the files that `image` writes look like. Each call goes to a real worker."""

import struct

import pytest
from helpers import needs_documents

from capsand.capabilities.fs.directory import DataDirectory
from capsand.capabilities.image.formats import FORMATS
from capsand.capabilities.image.granted import ImageEditor

Image = pytest.importorskip("PIL.Image")
ImageCms = pytest.importorskip("PIL.ImageCms")
pytestmark = needs_documents

RED, GREEN, BLUE, WHITE = (255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 255)
ORIENTATION, MAKE, EXIF, GPS = 0x112, 0x10F, 0x8769, 0x8825
# How a camera stores an upright picture under each orientation.
STORED = {2: 0, 3: 3, 4: 1, 5: 5, 6: 2, 7: 6, 8: 4}


@pytest.fixture
def image(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return ImageEditor(DataDirectory(tmp_path), "kernel")


def loaded(path):
    with Image.open(path) as picture:
        picture.load()
        return picture


def frames(path):
    with Image.open(path) as picture:
        return [
            picture.seek(n) or (picture.convert("RGBA"), picture.info.get("duration"))
            for n in range(picture.n_frames)
        ]


def colour(path, at=(4, 4)):
    return pytest.approx(loaded(path).convert("RGB").getpixel(at), abs=12)


def size(result):
    return result.unwrap().width, result.unwrap().height


def flag(mode="RGB"):
    """64 by 32: red at the top left, green at the top right, and blue below."""
    picture = Image.new(mode, (64, 32), BLUE)
    picture.paste(RED, (0, 0, 32, 16))
    picture.paste(GREEN, (32, 0, 64, 16))
    return picture


def strip(mode, *samples):
    """A square of 16 pixels for each sample."""
    picture = Image.new(mode, (16 * len(samples), 16))
    picture.putdata([sample for sample in samples for _ in range(16)] * 16)
    return picture


def shades(path):
    picture = loaded(path)
    return [picture.getpixel((x, 8)) for x in range(8, picture.width, 16)]


@pytest.mark.parametrize(
    ("box", "fitted"),
    [((32, 32), (32, 16)), ((100, 8), (16, 8)), ((10**30, 500), (64, 32)), ((1, 1), (1, 1))],
)
def test_resize_fits_inside_and_never_enlarges(image, box, fitted):
    flag().save("a.png")
    assert size(image.resize("a.png", *box, "b.png")) == loaded("b.png").size == fitted


def test_crop_takes_that_very_part(image):
    flag().save("a.png")
    assert size(image.crop("a.png", 31, 15, 33, 17, "b.png")) == (33, 17)
    assert loaded("b.png").tobytes() == flag().crop((31, 15, 64, 32)).tobytes()


@pytest.mark.parametrize("suffix", sorted(FORMATS.keys() - {".pdf", ".pgm"}))
def test_each_format_is_written_and_read(image, suffix):
    if FORMATS[suffix].name not in Image.registered_extensions().values():
        pytest.skip("this Pillow lacks the format")
    flag("RGBA").save("a.png")
    name = f"b{suffix.upper()}"
    assert size(image.convert("a.png", name)) == (64, 32)
    assert loaded(name).format == FORMATS[suffix].name
    image.crop(name, 32, 0, 32, 16, "c.png").unwrap()
    assert colour("c.png") == GREEN


@pytest.mark.parametrize(
    ("orientation", "name"),
    [*((n, "a.jpg") for n in STORED), *((6, f"a.{end}") for end in ("png", "tif", "webp"))],
)
def test_pictures_are_turned_as_exif_says_and_only_once(image, orientation, name):
    exif = Image.Exif()
    exif[ORIENTATION] = orientation
    flag().transpose(STORED[orientation]).save(name, exif=exif)
    assert size(image.dimensions(name)) == size(image.convert(name, "b.jpg")) == (64, 32)
    assert (colour("b.jpg"), colour("b.jpg", (60, 4))) == (RED, GREEN)
    assert ORIENTATION not in loaded("b.jpg").getexif()


def test_damaged_exif_spoils_no_pixel(image):
    flag().save("a.jpg", exif=b"Exif\0\0nonsense")
    assert size(image.convert("a.jpg", "b.png")) == (64, 32)
    assert image.metadata("a.jpg").unwrap()["Format"] == "JPEG"


@pytest.mark.parametrize(
    ("mode", "clear", "black", "options"),
    [
        ("RGBA", (0, 0, 0, 0), (0, 0, 0, 255), {}),
        ("LA", (0, 0), (0, 255), {}),
        ("P", 1, 0, {"transparency": 1}),
        ("RGB", (1, 1, 1), (0, 0, 0), {"transparency": (1, 1, 1)}),
    ],
)
def test_transparency_is_kept_or_becomes_white(image, mode, clear, black, options):
    picture = strip(mode, clear, black)
    if mode == "P":
        picture.putpalette([0] * 6)
    picture.save("a.png", **options)
    image.convert("a.png", "b.jpg").unwrap()
    assert (colour("b.jpg"), colour("b.jpg", (24, 8))) == (WHITE, (0, 0, 0))
    for name in ("b.png", "b.gif", "b.webp"):
        image.resize("a.png", 16, 16, name).unwrap()
        alpha = loaded(name).convert("RGBA").getchannel("A")
        assert (alpha.getpixel((1, 1)), alpha.getpixel((14, 1))) == (0, 255)


@pytest.mark.parametrize("name", ["a.jpg", "a.tif"])
def test_cmyk_keeps_its_colours(image, name):
    Image.new("CMYK", (16, 16), (0, 255, 255, 0)).save(name)
    image.convert(name, "b.png").unwrap()
    assert colour("b.png") == RED


@pytest.mark.parametrize("mode", ["1", "P"])
def test_thin_lines_are_blended_and_not_dropped(image, mode):
    lines = Image.frombytes("L", (64, 64), b"\0\xff" * 32 * 64)
    lines.convert(mode).save("a.png")
    image.resize("a.png", 16, 16, "b.png").unwrap()
    assert colour("b.png") == (128, 128, 128)


@pytest.mark.parametrize(
    ("mode", "name", "samples"),
    [
        ("I;16", "a.png", (0, 16448, 32896)),
        ("I", "a.tif", (0, 16448, 32896)),
        ("I", "a.tif", (0, 64, 128)),
        ("F", "a.tif", (0, 0.25, 0.5)),
        ("F", "a.tif", (float("nan"), 0, 0.25, 0.5, float("inf"))),
    ],
)
def test_deep_samples_are_scaled_and_not_clipped(image, mode, name, samples):
    strip(mode, *samples).save(name)
    image.convert(name, "b.bmp").unwrap()
    assert [shade for shade in shades("b.bmp") if shade] == [64, 128]


@pytest.mark.parametrize(("mode", "samples"), [("I;16", (0, 200, 800)), ("F", (-50, 0, 150))])
def test_samples_that_could_not_be_seen_are_stretched(image, mode, samples):
    strip(mode, *samples).save("a.tif")
    image.convert("a.tif", "b.bmp").unwrap()
    assert shades("b.bmp") == [0, 64, 255]


@pytest.mark.parametrize(
    ("mode", "target", "samples"),
    [("I;16", "b.png", [1, 40001]), ("I", "b.tif", [-5, 10**6]), ("F", "b.tif", [-0.5, 1e6])],
)
def test_deep_samples_keep_their_values_where_the_target_holds_them(image, mode, target, samples):
    strip(mode, *samples).save("a.tif")
    image.convert("a.tif", target).unwrap()
    assert shades(target) == samples
    image.resize("a.tif", 2, 2, target).unwrap()
    assert [loaded(target).getpixel((x, 0)) for x in (0, 1)] == samples


def swapping_profile():
    """sRGB with its red and its blue exchanged."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")


def test_a_profile_is_kept_or_else_applied(image):
    flag().save("a.png", icc_profile=(profile := swapping_profile()))
    for name in ("b.jpg", "b.png", "b.tif", "b.webp"):
        image.convert("a.png", name).unwrap()
        assert (colour(name), loaded(name).info["icc_profile"]) == (RED, profile)
    image.convert("a.png", "b.bmp").unwrap()
    assert colour("b.bmp") == BLUE


def test_a_profile_that_does_not_fit_is_passed_over(image):
    Image.new("CMYK", (16, 16), (0, 255, 255, 0)).save("a.tif", icc_profile=swapping_profile())
    image.convert("a.tif", "b.png").unwrap()
    assert (colour("b.png"), loaded("b.png").info.get("icc_profile")) == (RED, None)


@pytest.mark.parametrize("target", ["b.gif", "b.png", "b.webp", "b.tif"])
def test_an_animation_keeps_its_frames_and_their_times(image, target):
    first, *rest = (Image.new("RGB", (32, 32), each) for each in (RED, GREEN, BLUE))
    first.save("a.gif", save_all=True, append_images=rest, duration=[100, 200, 300], loop=0)
    assert size(image.resize("a.gif", 16, 16, target)) == (16, 16)
    pictures, times = zip(*frames(target), strict=True)
    seen = [pytest.approx(each.getpixel((4, 4))[:3], abs=12) for each in pictures]
    assert seen == [RED, GREEN, BLUE]
    if target != "b.tif":
        assert (times, loaded(target).info["loop"]) == ((100, 200, 300), 0)


def test_a_frame_does_not_show_through_the_next(image):
    clear, red = (0, 0, 0, 0), (*RED, 255)
    second = strip("RGBA", clear, red)
    strip("RGBA", red, clear).save("a.png", save_all=True, append_images=[second], duration=50)
    image.convert("a.png", "b.gif").unwrap()
    assert [picture.getpixel((4, 4))[3] for picture, _ in frames("b.gif")] == [255, 0]


def test_pages_of_any_size_and_mode_stay_pages(image):
    flag().save("a.tif", save_all=True, append_images=[Image.new("1", (20, 80), 1)])
    image.resize("a.tif", 32, 40, "b.tif").unwrap()
    assert [picture.size for picture, _ in frames("b.tif")] == [(32, 16), (10, 40)]
    image.convert("a.tif", "b.pdf").unwrap()
    assert len(pytest.importorskip("pypdf").PdfReader("b.pdf").pages) == 2


def photo(name):
    exif = Image.Exif()
    exif.update({MAKE: "Ørn".encode(), ORIENTATION: 6, 0x9C9B: "Tromsø\0".encode("utf-16-le")})
    exif[EXIF] = {0x9003: "2024:02:29 10:00:00", 0x829A: 0.004, 0x927C: b"\x01\xff"}
    exif[GPS] = {1: "S", 2: (33.0, 51.0, 36.0), 3: "E", 4: (151.0, 12.0, 0.0)}
    flag().save(name, exif=exif, dpi=(300, 300), comment="a flag")


def test_metadata_is_text_by_name(image):
    photo("a.jpg")
    assert image.metadata("a.jpg").unwrap() == {
        **{"Format": "JPEG", "Mode": "RGB", "Width": "32", "Height": "64", "Frames": "1"},
        **{"DPI": "300", "Make": "Ørn", "Orientation": "6", "XPTitle": "Tromsø"},
        **{"DateTimeOriginal": "2024:02:29 10:00:00", "ExposureTime": "0.004"},
        **{"GPSLatitude": "-33.86", "GPSLongitude": "151.2", "Comment": "a flag"},
    }


def test_a_photo_that_is_resized_in_place_keeps_its_date_and_place(image):
    photo("a.jpg")
    image.resize("a.jpg", 16, 16, "a.jpg").unwrap()
    kept = {"Height": "16", "DateTimeOriginal": "2024:02:29 10:00:00", "GPSLatitude": "-33.86"}
    assert (
        image.metadata("a.jpg").unwrap().items() >= (kept | {"DPI": "300", "Make": "Ørn"}).items()
    )


def bomb(width, height):
    """A BMP's header, with no pixels after it."""
    return b"BM" + struct.pack("<IIIIiiHH24x", 0, 0, 54, 40, width, height, 1, 24)


@pytest.mark.parametrize(
    ("content", "code", "cause"),
    [
        (b"", "invalid_document", "empty"),
        (b"a,b\n1,2\n", "invalid_document", "not an image"),
        (b"%PDF-1.7\n", "invalid_document", "pageImage"),
        (b'<?xml version="1.0"?><svg/>', "invalid_document", "SVG"),
        (b"\0\0\0\x18ftypheic\0\0\0\0", "invalid_document", "HEIC"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "invalid_document", "EPS"),
        (b"\x89PNG\r\n\x1a\n\0\0", "invalid_document", "cut short"),
        (bomb(11_000, 11_000), "resource_limit", "120 million pixels"),
        (bomb(1000, 1000), "invalid_document", "cut short"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_with_the_cause(image, tmp_path, content, code, cause):
    (tmp_path / "a.png").write_bytes(content)
    failure = image.convert("a.png", "b.png")
    assert failure.code == code and cause in failure.error and "a.png" in failure.error
    assert not (tmp_path / "b.png").exists()


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.gif", "a.tif", "a.webp"])
def test_half_a_file_never_becomes_half_a_picture(image, tmp_path, name):
    Image.effect_noise((128, 128), 50).save(name)
    whole = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(whole[: len(whole) // 2])
    assert "cut short" in image.resize(name, 10, 10, name).error
    assert (tmp_path / name).read_bytes() == whole[: len(whole) // 2]


def test_the_pixels_of_all_frames_count_together(image, tmp_path):
    frame = b",\0\0\0\0\1\0\1\0\0\2\2D\1\0"
    canvas = b"GIF89a" + struct.pack("<HH", 4000, 4000) + b"\x80\0\0" + bytes(6)
    (tmp_path / "a.gif").write_bytes(canvas + frame * 8 + b";")
    assert size(image.dimensions("a.gif")) == (4000, 4000)
    assert "120 million pixels" in image.convert("a.gif", "b.gif").error


@pytest.mark.parametrize(
    ("member", "arguments", "cause"),
    [
        ("convert", ["b.xyz"], "'.xyz'"),
        ("convert", ["b"], "no suffix"),
        ("resize", [0, 10, "b.png"], "width must be 1 or more"),
        ("crop", [0, -1, 5, 5, "b.png"], "y must be 0 or more"),
        ("crop", [60, 0, 5, 5, "b.png"], "which is 64x32"),
        ("crop", [0, 10**30, 5, 5, "b.png"], "which is 64x32"),
    ],
)
def test_a_wrong_argument_writes_nothing(image, tmp_path, member, arguments, cause):
    flag().save("a.png")
    failure = getattr(image, member)("a.png", *arguments)
    assert failure.code == "invalid_argument" and cause in failure.error
    assert [path.name for path in tmp_path.iterdir()] == ["a.png"]


def test_a_side_too_long_for_the_format_is_not_blamed_on_the_file(image):
    Image.new("L", (20_000, 1)).save("a.png")
    assert "16383 pixels" in image.convert("a.png", "b.webp").error
