"""The elements, attributes and addresses that a display may keep.

Nothing here runs code, takes input, animates an attribute, or makes a browser fetch anything.
"""

import re

_OF_HTML = """
    a abbr b bdi bdo blockquote br caption center cite code col colgroup dd del details dfn div dl
    dt em figcaption figure font h1 h2 h3 h4 h5 h6 hr i img ins kbd li mark meter ol p pre progress
    q rp rt ruby s samp section small span strike strong sub summary sup table tbody td tfoot th
    thead time tr tt u ul var wbr
"""
_OF_SVG = """
    a circle clipPath defs desc ellipse feBlend feColorMatrix feComposite feDropShadow feFlood
    feGaussianBlur feMerge feMergeNode feOffset filter g image line linearGradient marker mask path
    pattern polygon polyline radialGradient rect stop style svg symbol text textPath title tspan use
"""
_PLAIN = """
    align alt bgcolor border cellpadding cellspacing class color colspan dir face height id lang max
    min open rel reversed rowspan scope size span start title valign value width alignment-baseline
    baseline-shift clip-rule clipPathUnits cx cy d display dominant-baseline dx dy fill-opacity
    fill-rule filterUnits flood-color flood-opacity font-family font-size font-stretch font-style
    font-weight fx fy gradientTransform gradientUnits in in2 k1 k2 k3 k4 letter-spacing markerHeight
    markerUnits markerWidth maskUnits mode offset opacity operator orient overflow paint-order
    patternContentUnits patternTransform patternUnits points preserveAspectRatio r refX refY result
    rotate rx ry shape-rendering space spreadMethod startOffset stdDeviation stop-color stop-opacity
    stroke-dasharray stroke-dashoffset stroke-linecap stroke-linejoin stroke-miterlimit
    stroke-opacity stroke-width text-anchor text-decoration textLength transform transform-origin
    type values vector-effect viewBox visibility writing-mode x x1 x2 y y1 y2
"""
_WITH_URLS = "clip-path fill filter marker-end marker-mid marker-start mask stroke"

SVG_ELEMENTS = frozenset(_OF_SVG.split())
HTML_ELEMENTS = SVG_ELEMENTS.union(_OF_HTML.split()) - {"title"}  # it would retitle the page
CSS_VALUED = frozenset(_WITH_URLS.split())
ATTRIBUTES = CSS_VALUED.union(_PLAIN.split(), ("href", "src", "style"))

_PICTURE = r"data:image/(png|jpeg|gif|webp|svg\+xml)[;,]"
_ADDRESSES = {
    ("a", "href"): r"https?://|mailto:|#",
    ("img", "src"): _PICTURE,
    ("image", "href"): _PICTURE,
}


def may_refer_to(element: str, attribute: str, address: str) -> bool:
    """Return whether a URL may stay. Except in links and images, only `#fragment` may."""
    pattern = _ADDRESSES.get((element, attribute), "#" if attribute == "href" else None)
    return bool(pattern and re.match(pattern, address, re.IGNORECASE | re.ASCII))
