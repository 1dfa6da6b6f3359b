"""A document as the source that each producer reads: HTML, flat ODT or LaTeX."""

from html import escape

from .documents import Block, Code, Document, Heading, Items, Paragraph, Table

FONTS = ("Liberation Serif", "Liberation Sans", "DejaVu Serif", "Noto Sans")
SCRIPT_FONTS = {"hebrew": "DejaVu Sans", "arabic": "Noto Naskh Arabic", "cjk": "Noto Sans CJK SC"}
TEX_FONTS = ("lmr", "ptm", "phv", "ppl")


def _font(document: Document) -> str:
    return SCRIPT_FONTS.get(document.script, FONTS[document.font])


def _lead(paragraph: Paragraph, before: str, after: str) -> str:
    *lead, rest = paragraph.text.split(" ", paragraph.bold_words)
    return f"{before}{' '.join(lead)}{after} {rest}" if lead else rest


def html(d: Document) -> str:
    head, foot = d.running
    title, *body = map(_html_block, d.blocks)
    sizes = "".join(f"h{n} {{font-size: {d.heading_size(n)}pt}}" for n in (1, 2, 3))
    return f"""<!doctype html><html dir="{"rtl" if d.rtl else "ltr"}"><meta charset="utf-8"><style>
@page {{size: A4; margin: {d.margin}pt; font: 8pt "{_font(d)}";
  @top-left {{content: "{head}"}} @bottom-center {{content: "{foot}"}}}}
body {{margin: 0; font: {d.size}pt/{d.leading} "{_font(d)}"; print-color-adjust: exact}}
main {{columns: {d.columns}; column-gap: 20pt}}
h1, h2, h3 {{margin: .9em 0 .4em; break-after: avoid; break-inside: avoid}} {sizes}
p {{text-align: {"justify" if d.justified else "start"};
  {"margin: 0; text-indent: 1.5em" if d.indented else "margin: .6em 0"}}}
ul, ol {{margin: .5em 0; padding-inline-start: 2em}} li ul, li ol {{margin: 0}}
pre {{font: .9em "Liberation Mono"; break-inside: avoid}}
table {{border-collapse: collapse; margin: .8em 0; break-inside: avoid; font-size: inherit}}
td, th {{padding: 2pt 4pt; vertical-align: top; box-sizing: border-box}}
.ruled td, .ruled th {{border: .5pt solid}}
.booktabs {{border-block: 1pt solid}} .booktabs th {{border-bottom: .5pt solid}}
.zebra tr:nth-child(odd) {{background: #e6e6e6}}
</style>{title}<main>{"".join(body)}</main></html>"""


def _html_block(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"<h{level}>{text}</h{level}>"
        case Paragraph():
            return f"<p>{_lead(block, '<b>', '</b>')}</p>"
        case Items(numbered, entries):
            tag = "ol" if numbered else "ul"
            items = (f"<li>{text}{_html_block(sub) if sub else ''}</li>" for text, sub in entries)
            return f"<{tag}>{''.join(items)}</{tag}>"
        case Code(lines):
            return "<pre>" + escape("\n".join(lines)) + "</pre>"
        case Table(style, rows, widths, right_aligned, bold_head):
            out = f'<table class="{style}" style="width: {sum(widths):.0%}">'
            for number, row in enumerate(rows):
                tag, weight = "td" if number else "th", 700 if bold_head and not number else 400
                out += "<tr>"
                for text, width, right in zip(row, widths, right_aligned, strict=True):
                    out += f'<{tag} style="width: {width / sum(widths):.0%}; font-weight: {weight};'
                    out += f'text-align: {"end" if right else "start"}">{text}</{tag}>'
            return out + "</table>"


def odt(d: Document) -> str:
    def font(size: float, bold: bool = False, family: str = _font(d)) -> str:
        kinds = (("fo", ""), ("style", "-asian"), ("style", "-complex"))
        values = {"family": family, "size": f"{size}pt", "weight": "bold" if bold else "normal"}
        each = (f'{ns}:font-{k}{kind}="{v}"' for ns, kind in kinds for k, v in values.items())
        return f"<style:text-properties {' '.join(each)}/>"

    def paragraph(name: str, text: str, layout: str = "") -> str:
        layout += f' style:writing-mode="{direction}" fo:line-height="{d.leading / 1.15:.0%}"'
        return _style(name, "paragraph", f"<style:paragraph-properties {layout}/>{text}")

    direction = "rl-tb" if d.rtl else "lr-tb"
    start, end = (f'fo:text-align="{side}"' for side in ("start", "end")[:: -1 if d.rtl else 1])
    spaced = 'fo:margin-top="6pt" fo:margin-bottom="6pt"'
    body = 'fo:text-align="justify"' if d.justified else start
    body += ' fo:text-indent="15pt"' if d.indented else f" {spaced}"
    named = [
        paragraph("body", font(d.size), body),
        paragraph("item", font(d.size), start),
        paragraph("running", font(8)),
        paragraph(
            "code",
            font(d.size * 0.9, family="Liberation Mono"),
            f'{spaced} fo:keep-together="always"',
        ),
        _style("bold", "text", font(d.size, True)),
    ]
    for n in (1, 2, 3):
        layout = f'{start} {spaced} fo:keep-with-next="always" fo:keep-together="always"'
        named.append(paragraph(f"h{n}", font(d.heading_size(n), True), layout))
    for bold in (False, True):
        for right in (False, True):
            name = f"cell{bold:d}{right:d}"
            named.append(paragraph(name, font(d.size, bold), end if right else start))
    for tag, mark in (("bullet", 'text:bullet-char="•"'), ("number", 'style:num-format="1"')):
        suffix = ' style:num-suffix="."' if tag == "number" else ""
        levels = (
            f'<text:list-level-style-{tag} text:level="{n + 1}" {mark}{suffix}>'
            f'<style:list-level-properties text:space-before="{6 + 16 * n}pt" '
            f'text:min-label-width="16pt"/></text:list-level-style-{tag}>'
            for n in (0, 1)
        )
        named.append(f'<text:list-style style:name="{tag}">{"".join(levels)}</text:list-style>')

    columns = f'<style:columns fo:column-count="{d.columns}" fo:column-gap="20pt"/>'
    section = f'<style:section-properties style:writing-mode="{direction}">{columns}'
    automatic = [_style("main", "section", f"{section}</style:section-properties>")]
    rule = '="0.5pt solid #000000"'
    for name, look in {
        "plain": "",
        "boxed": f"fo:border{rule}",
        "head": f"fo:border-top{rule} fo:border-bottom{rule}",
        "last": f"fo:border-bottom{rule}",
        "shaded": 'fo:background-color="#e6e6e6"',
    }.items():
        padding = 'fo:padding="2pt" fo:padding-left="4pt" fo:padding-right="4pt"'
        cell = f"<style:table-cell-properties {padding} {look}/>"
        automatic.append(_style(name, "table-cell", cell))
    title, *blocks = (_odt_block(block, d, automatic) for block in d.blocks)
    spaces = {"fo": "xsl-fo-compatible"} | {n: n for n in ("office", "style", "text", "table")}
    xmlns = (
        f'xmlns:{k}="urn:oasis:names:tc:opendocument:xmlns:{v}:1.0"' for k, v in spaces.items()
    )
    head, foot = (f'<text:p text:style-name="running">{text}</text:p>' for text in d.running)
    return f"""<?xml version="1.0" encoding="UTF-8"?>
<office:document {" ".join(xmlns)} office:version="1.3"
 office:mimetype="application/vnd.oasis.opendocument.text">
<office:styles>{"".join(named)}</office:styles>
<office:automatic-styles>{"".join(automatic)}<style:page-layout style:name="page">
<style:page-layout-properties fo:page-width="595pt" fo:page-height="842pt" fo:margin-top="24pt"
 fo:margin-bottom="24pt" fo:margin-left="{d.margin}pt" fo:margin-right="{d.margin}pt"/>
<style:header-style><style:header-footer-properties fo:min-height="{d.margin - 24}pt"/>
</style:header-style></style:page-layout></office:automatic-styles>
<office:master-styles><style:master-page style:name="Standard" style:page-layout-name="page">
<style:header>{head}</style:header><style:footer>{foot}</style:footer>
</style:master-page></office:master-styles>
<office:body><office:text>{title}<text:section text:name="main" text:style-name="main">
{"".join(blocks)}</text:section></office:text></office:body></office:document>"""


def _style(name: str, family: str, properties: str) -> str:
    return f'<style:style style:name="{name}" style:family="{family}">{properties}</style:style>'


def _odt_block(block: Block, d: Document, styles: list[str]) -> str:
    """Adds to `styles` those that the block needs."""
    match block:
        case Heading(text, n):
            return f'<text:h text:style-name="h{n}" text:outline-level="{n}">{text}</text:h>'
        case Paragraph():
            text = _lead(block, '<text:span text:style-name="bold">', "</text:span>")
            return f'<text:p text:style-name="body">{text}</text:p>'
        case Items(numbered, entries):
            out = f'<text:list text:style-name="{"number" if numbered else "bullet"}">'
            for text, sub in entries:
                out += f'<text:list-item><text:p text:style-name="item">{text}</text:p>'
                out += f"{_odt_block(sub, d, styles) if sub else ''}</text:list-item>"
            return out + "</text:list>"
        case Code(lines):
            text = "<text:line-break/>".join(lines).replace("    ", '<text:s text:c="4"/>')
            return f'<text:p text:style-name="code">{text}</text:p>'
        case Table():
            return _odt_table(block, d, styles)


def _odt_table(table: Table, d: Document, styles: list[str]) -> str:
    name = f"table{len(styles)}"
    layout = f"""<style:table-properties style:width="{sum(table.widths) * d.column_width:.0f}pt"
 table:align="center" fo:margin-top="8pt" fo:margin-bottom="8pt" table:border-model="collapsing"
 style:may-break-between-rows="false" style:writing-mode="{"rl-tb" if d.rtl else "lr-tb"}"/>"""
    styles.append(_style(name, "table", layout))
    out = f'<table:table table:style-name="{name}">'
    for column, share in enumerate(table.widths):
        width = f'style:column-width="{share * d.column_width:.0f}pt"'
        styles.append(
            _style(f"{name}c{column}", "table-column", f"<style:table-column-properties {width}/>")
        )
        out += f'<table:table-column table:style-name="{name}c{column}"/>'
    for number, row in enumerate(table.rows):
        look = {
            "ruled": "boxed",
            "booktabs": {0: "head", len(table.rows) - 1: "last"}.get(number, "plain"),
            "zebra": "plain" if number % 2 else "shaded",
        }.get(table.style, "plain")
        out += "<table:table-row>"
        for text, right in zip(row, table.right_aligned, strict=True):
            out += f'<table:table-cell table:style-name="{look}"><text:p text:style-name="cell'
            out += (
                f'{table.bold_head and not number:d}{right:d}">{text}</text:p></table:table-cell>'
            )
        out += "</table:table-row>"
    return out + "</table:table>"


def latex(d: Document) -> str:
    title, *blocks = (_latex_block(block, d) for block in d.blocks)
    body = "\n\n".join(blocks)
    if d.columns > 1:
        body = rf"\begin{{multicols}}{{{d.columns}}}{body}\end{{multicols}}"
    paragraphs = "" if d.justified else r"\raggedright"
    paragraphs += r"\parindent=1.5em" if d.indented else r"\parindent=0pt\parskip=.6em"
    return rf"""\documentclass{{article}}
\usepackage[T1]{{fontenc}}\usepackage{{lmodern,array,booktabs,colortbl,multicol,fancyhdr}}
\usepackage[a4paper,margin={d.margin}bp,headsep=12bp,footskip=24bp]{{geometry}}
\renewcommand\familydefault{{{TEX_FONTS[d.font]}}}\renewcommand\labelenumii{{\arabic{{enumii}}.}}
\pagestyle{{fancy}}\fancyhf{{}}\lhead{{\footnotesize {d.running[0]}}}\cfoot{{{d.running[1]}}}
\setcounter{{secnumdepth}}{{0}}\columnsep=20bp\tabcolsep=4bp\sloppy
\begin{{document}}\fontsize{{{d.size}}}{{{d.size * d.leading:.1f}}}\selectfont
{paragraphs}
{title}

{body}
\end{{document}}"""


def _latex_block(block: Block, d: Document) -> str:
    match block:
        case Heading(text, level):
            size = d.heading_size(level)
            font = rf"\fontsize{{{size}}}{{{size * 1.2:.1f}}}\selectfont"
            return rf"\subsubsection{{\raggedright{font} {text}}}"
        case Paragraph():
            return _lead(block, r"\textbf{", "}")
        case Items(numbered, entries):
            kind = "enumerate" if numbered else "itemize"
            items = (
                rf"\item {text} {_latex_block(sub, d) if sub else ''}" for text, sub in entries
            )
            return rf"\begin{{{kind}}}\itemsep=0pt{''.join(items)}\end{{{kind}}}"
        case Code(lines):
            return "\n".join([r"\begin{verbatim}", *lines, r"\end{verbatim}"])
        case Table(style, rows, widths, right_aligned, bold_head):
            bar, rule = ("|", r"\hline ") if style == "ruled" else ("", "")
            columns = bar.join(
                rf">{{\ragged{'left' if right else 'right'}\arraybackslash}}"
                rf"p{{{width * d.column_width - 9:.0f}bp}}"
                for width, right in zip(widths, right_aligned, strict=True)
            )
            lines = []
            for number, row in enumerate(rows):
                weight = "textbf" if bold_head and not number else "textmd"
                shade = r"\rowcolor[gray]{.9}" if style == "zebra" and number % 2 == 0 else ""
                cells = (rf"\{weight}{{{text}}}".replace("%", r"\%") for text in row)
                lines.append(rf"{shade}{' & '.join(cells)} \\ {rule}")
            if style == "booktabs":
                lines = [r"\toprule", lines[0], r"\midrule", *lines[1:], r"\bottomrule"]
            table = rf"\begin{{tabular}}{{{bar}{columns}{bar}}}{rule}{' '.join(lines)}"
            return rf"\begin{{center}}{table}\end{{tabular}}\end{{center}}"
