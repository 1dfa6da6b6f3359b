"""What a page holds, from Markdown or from a generated document, in one comparable form."""

import re
import unicodedata
from dataclasses import dataclass, field

from markdown_it import MarkdownIt
from markdown_it.token import Token

from .documents import Block, Code, Document, Heading, Items, Paragraph, Table

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
# Some engines write an italic sign as `_-_5`, which CommonMark does not read as emphasis.
STRAY_EMPHASIS = re.compile(r"[_*]+([-−.,±])[_*]+")

Rows = list[list[str]]


def words(text: str) -> list[str]:
    """Runs of letters and digits. A Chinese character is a word by itself."""
    return re.findall(r"[一-鿿]|[^\W_一-鿿]+", unicodedata.normalize("NFKC", text).casefold())


def key(text: str) -> str:
    return "".join(words(text))


@dataclass
class Content:
    """`text` is everything, in order. `tables` holds texts, and the other members keys."""

    text: str = ""
    headings: list[tuple[str, int]] = field(default_factory=list)  # with the level
    items: list[tuple[str, int]] = field(default_factory=list)  # with the depth
    paragraphs: list[str] = field(default_factory=list)
    code_lines: list[str] = field(default_factory=list)
    tables: list[Rows] = field(default_factory=list)


def parse(markdown: str) -> Content:
    content, depth = Content(), 0
    tokens = PARSER.parse(markdown)
    for at, token in enumerate(tokens):
        text = ""
        match token.type:
            case "list_item_open" | "list_item_close":
                depth += token.nesting
            case "table_open":
                content.tables.append([])
            case "tr_open":
                content.tables[-1].append([])
            case "fence" | "code_block":
                text = token.content
                content.code_lines += filter(None, map(key, text.splitlines()))
            case "html_block":
                text = re.sub(r"<[^>]*>", " ", token.content)
            case "inline":
                text, parent = _plain(token), tokens[at - 1].tag
                if parent in ("td", "th"):
                    content.tables[-1][-1].append(STRAY_EMPHASIS.sub(r"\1", text))
                elif not key(text):
                    continue
                elif parent != "p":
                    content.headings.append((key(text), int(parent[1])))
                elif tokens[at - 2].type == "list_item_open":
                    content.items.append((key(text), depth))
                else:
                    content.paragraphs.append(key(text))
        content.text += f"{text}\n"
    return content


def _plain(inline: Token) -> str:
    text = ""
    for child in inline.children or ():
        if child.type in ("text", "code_inline"):
            text += child.content
        elif child.type.endswith("break") or child.content.startswith(("<br", "<sup")):
            text += " "
    return text


def truth(document: Document) -> Content:
    """The body alone, without the running head and foot."""
    content = Content()

    def add(block: Block, depth: int = 1) -> None:
        match block:
            case Heading(text, level):
                content.text += f"{text}\n"
                content.headings.append((key(text), level))
            case Paragraph(text):
                content.text += f"{text}\n"
                content.paragraphs.append(key(text))
            case Items(_, entries):
                for text, inner in entries:
                    content.text += f"{text}\n"
                    content.items.append((key(text), depth))
                    if inner:
                        add(inner, depth + 1)
            case Code(lines):
                content.text += "\n".join(lines) + "\n"
                content.code_lines += map(key, lines)
            case Table(_, rows):
                content.text += "".join(" ".join(row) + "\n" for row in rows)
                content.tables.append(rows)

    for block in document.blocks:
        add(block)
    return content
