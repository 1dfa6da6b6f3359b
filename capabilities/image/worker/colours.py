"""Converts a frame to a mode that the target format can store, keeping its appearance."""

import contextlib
import io
from collections.abc import Callable

from PIL import ExifTags, Image, ImageCms, ImageMath

from ..formats import Format

_SRGB = ImageCms.createProfile("sRGB")
_LARGEST_SAMPLE = 1e30  # larger values are infinity, or markers for "no data"
_TOP_OF_12_BITS, _TOP_OF_16_BITS = 4095, 65_535
_WHITE_IS_ZERO = 0


def suited(frame: Image.Image, target: Format, warn: Callable[[str], None]) -> Image.Image:
    """Return the frame in one of the target's modes. It keeps `icc_profile` only if that fits."""
    profile = frame.info.get("icc_profile")
    if frame.mode.startswith(("I", "F")):
        frame = _deep_grey(frame, target, warn)
    elif frame.mode in ("CMYK", "LAB"):
        frame, profile = _in_srgb(frame, profile), None
    elif frame.mode != "1" or "1" not in target.modes or frame.has_transparency_data:
        base = "L" if Image.getmodebase(frame.mode) == "L" else "RGB"
        frame = _in_mode(frame, base + "A" * frame.has_transparency_data)
    stays_as_it_is = frame.mode in target.modes or frame.mode.removesuffix("A") in target.modes
    if profile and not (target.has_profile and stays_as_it_is):
        if frame.mode.startswith(("L", "RGB")):
            frame = _in_srgb(frame, profile)
        profile = None
    if frame.mode.endswith("A") and "RGBA" not in target.modes:
        frame = _on_paper(frame)
    if frame.mode not in target.modes:
        wider = "RGBA" if frame.mode == "LA" else "RGB"
        frame = frame.convert(wider if wider in target.modes else target.modes[0])
    frame.info["icc_profile"] = profile
    return frame


def _on_paper(frame: Image.Image) -> Image.Image:
    """Lay a frame of mode LA or RGBA on white."""
    paper = Image.new(frame.mode.removesuffix("A"), frame.size, "white")
    paper.paste(frame, mask=frame)
    return paper


def _in_mode(frame: Image.Image, mode: str) -> Image.Image:
    return frame if frame.mode == mode else frame.convert(mode)


def _in_srgb(frame: Image.Image, profile: bytes | None) -> Image.Image:
    """Convert to sRGB. Ignore a profile that is damaged or for another mode, as viewers do."""
    colours = _in_mode(frame, frame.mode.removesuffix("A"))
    if profile and frame.mode != "LAB":
        with contextlib.suppress(ImageCms.PyCMSError, OSError, TypeError):
            own = ImageCms.ImageCmsProfile(io.BytesIO(profile))
            colours = ImageCms.profileToProfile(colours, own, _SRGB, outputMode="RGB") or colours
    colours = _in_mode(colours, "RGB")
    if frame.mode.endswith("A"):
        colours.putalpha(frame.getchannel("A"))
    return colours


def _deep_grey(frame: Image.Image, target: Format, warn: Callable[[str], None]) -> Image.Image:
    """Keep samples of over 8 bits if the target can, or else scale them. `convert` would clip."""
    is_16_bit = frame.mode.startswith("I;16") or (frame.mode, frame.format) == ("I", "PPM")
    tags = getattr(frame, "tag_v2", {})
    if frame.mode != "F":
        frame = _in_mode(frame, "I")
    if is_16_bit and tags.get(ExifTags.Base.BitsPerSample) == (12,):
        frame = frame.point(lambda shade: shade * (_TOP_OF_16_BITS / _TOP_OF_12_BITS))
    if is_16_bit and tags.get(ExifTags.Base.PhotometricInterpretation) == _WHITE_IS_ZERO:
        frame = frame.point(lambda shade: _TOP_OF_16_BITS - shade)
    if (mode := "I;16" if is_16_bit else frame.mode) in target.modes:
        return _in_mode(frame, mode)
    is_float, frame = frame.mode == "F", _finite(frame.convert("F"))
    low, high = _range_of(frame)
    black, white = 0.0, float(_TOP_OF_16_BITS)
    if not is_16_bit and high <= 255:
        white = 1 if is_float and high <= 1 else 255
    if low < high and (low < 0 or high > white or high <= white / 16):  # clipped, or nearly black
        black, white = low, high
        warn(f"The image's values were stretched to be seen: {low:g} is black, {high:g} is white.")
    scale = 255 / (white - black)
    return frame.point(lambda shade: (shade - black) * scale + 0.5).convert("L")


def _finite(frame: Image.Image) -> Image.Image:
    """Replace NaN, infinite and "no data" samples with the smallest real sample."""
    is_number = ImageMath.lambda_eval(lambda _: (abs(_["it"]) < _LARGEST_SAMPLE) * 255, it=frame)
    mask = is_number.convert("L")
    if _range_of(mask)[0]:
        return frame
    least = _range_of(Image.composite(frame, Image.new("F", frame.size, _LARGEST_SAMPLE), mask))[0]
    return Image.composite(frame, Image.new("F", frame.size, least if mask.getbbox() else 0), mask)


def _range_of(grey: Image.Image) -> tuple[float, float]:
    low, high = grey.getextrema()
    assert not isinstance(low, tuple) and not isinstance(high, tuple)
    return low, high
