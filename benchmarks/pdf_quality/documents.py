"""Seeded random one-page documents. Each is both a typesetter's input and the truth."""

import math
import random
from dataclasses import dataclass, field

WORDS = {
    "latin": """the of and to in for with on by from that which is are was has not more than each
        river harbour council budget survey method result figure office traffic winter supply
        station bridge market energy sample region policy review growth signal network factory
        measured reported increased remains follows requires differs offers shows within between
        annual local final early public careful several northern efficient independent typical
        infrastructure maintenance temperature distribution responsibility approximately
        investigation characteristic international long-term well-known café Zürich 2019 48""",
    "hebrew": """של את על עם בין לאחר נהר נמל מועצה תקציב סקר שיטה תוצאה משרד תנועה חורף אספקה
        תחנה גשר שוק אנרגיה מדגם אזור מדיניות צמיחה רשת מפעל שנתי מקומי ציבורי תשתית 2019""",
    "arabic": """في من على مع بين بعد نهر ميناء مجلس ميزانية مسح طريقة نتيجة مكتب مرور شتاء إمداد
        محطة جسر سوق طاقة عينة منطقة سياسة نمو شبكة مصنع سنوي محلي عام السلامة 2019""",
    "cjk": """的 和 在 是 对 从 河流 港口 议会 预算 调查 方法 结果 办公室 交通 冬季 供应 车站 桥梁
        市场 能源 样本 地区 政策 增长 网络 工厂 年度 当地 公共 基础设施 维护 温度 显示 需要""",
}
CODE = ("{} = load({!r})", "for {} in {}:", "    total += {}[{}] * 2", "    print({}, {})")
NAMES = ("rows", "item", "path", "count", "limit", "source", "name", "index", "queue")


@dataclass(frozen=True)
class Heading:
    text: str
    level: int


@dataclass(frozen=True)
class Paragraph:
    text: str
    bold_words: int = 0  # a run-in lead, which is not a heading


@dataclass(frozen=True)
class Items:
    numbered: bool
    entries: list[tuple[str, "Items | None"]]


@dataclass(frozen=True)
class Code:
    lines: list[str]


@dataclass(frozen=True)
class Table:
    style: str
    rows: list[list[str]]
    widths: list[float]  # shares of the text column
    right_aligned: list[bool]
    bold_head: bool


Block = Heading | Paragraph | Items | Code | Table


@dataclass
class Document:
    """Lengths are in points, on A4."""

    script: str
    columns: int
    font: int  # an index into each producer's own four
    size: float
    leading: float
    margin: int
    justified: bool
    indented: bool  # paragraphs are told apart by an indent, with no space between them
    heading_scales: tuple[float, ...]
    turn: str  # "", "sideways", or "landscape" (sideways, and set upright again by /Rotate)
    running: tuple[str, str] = ("", "")  # head and foot
    blocks: list[Block] = field(default_factory=list)  # the first is the title

    @property
    def rtl(self) -> bool:
        return self.script in ("hebrew", "arabic")

    @property
    def column_width(self) -> float:
        return (595 - 2 * self.margin - 20 * (self.columns - 1)) / self.columns

    def heading_size(self, level: int) -> float:
        return round(self.size * self.heading_scales[level - 1], 1)


def generate(seed: str, latin_only: bool) -> Document:
    rng = random.Random(seed)
    script = "latin" if latin_only else rng.choices(list(WORDS), (14, 2, 2, 2))[0]
    columns = rng.choice((1, 1, 1, 2, 2, 3))
    document = Document(
        script=script,
        columns=columns,
        font=rng.randrange(4),
        size=rng.choice((8, 9) if columns == 3 else (9, 10, 10.5, 11, 12)),
        leading=rng.choice((1.15, 1.2, 1.35, 1.5)),
        margin=rng.choice((48, 56, 72)),
        justified=rng.random() < 0.5,
        indented=rng.random() < 0.3,
        heading_scales=rng.choice(((2, 1.5, 1.2), (1.7, 1.4, 1.15), (1.5, 1.2, 1))),
        turn=rng.choices(("", "sideways", "landscape"), (18, 1, 1))[0],
    )
    _Author(rng, document).write()
    return document


class _Author:
    def __init__(self, rng: random.Random, document: Document) -> None:
        self.rng, self.document = rng, document
        self.words = WORDS[document.script].split()
        self.cjk = document.script == "cjk"
        self.line_chars = document.column_width / document.size / (1 if self.cjk else 0.56)

    def write(self) -> None:
        rng, document = self.rng, self.document
        if rng.random() < 0.6:
            document.running = (self.phrase(3, 5), str(rng.randint(2, 300)))
        document.blocks.append(Heading(self.phrase(3, 5), 1))
        makers = [self.paragraph, self.paragraph, self.items]
        if document.script == "latin" and document.columns < 3:
            makers.append(self.code)
        if rng.random() < 0.6:
            makers += [self.table, self.table]
        room = 0.85 * document.columns * (760 - 2 * document.margin)
        numbered, section, subsection = rng.random() < 0.4, 0, 0
        for _ in range(30):
            level = rng.choice((2, 3)) if section else 2
            number = f"{section + 1}. " if level == 2 else f"{section}.{subsection + 1} "
            blocks: list[Block] = [Heading(number * numbered + self.phrase(2, 6), level)]
            blocks += [make() for make in rng.sample(makers, rng.randint(1, 3))]
            blocks = self.parted(blocks)
            height = sum(map(self.lines, blocks)) * document.size * document.leading
            if height <= room:
                room -= height
                document.blocks += blocks
                section, subsection = (section + 1, 0) if level == 2 else (section, subsection + 1)

    def parted(self, blocks: list[Block]) -> list[Block]:
        """Two tables that touch could fairly be read as one, so a sentence goes between."""
        parted = blocks[:1]
        for block in blocks[1:]:
            if isinstance(block, Table) and isinstance(parted[-1], Table):
                parted.append(Paragraph(self.sentence()))
            parted.append(block)
        return parted

    def lines(self, block: Block) -> float:
        """A generous guess at a block's height."""
        match block:
            case Heading(text):
                return 1 + 1.5 * math.ceil(1.6 * len(text) / self.line_chars)
            case Paragraph(text):
                return 1.2 + len(text) / self.line_chars
            case Items(_, entries):
                return 0.5 + sum(
                    0.8 + 1.2 * len(text) / self.line_chars + (self.lines(inner) if inner else 0)
                    for text, inner in entries
                )
            case Code(lines):
                return 1 + len(lines)
            case Table(_, rows, widths):
                wraps = (
                    max(len(cell) / width for cell, width in zip(row, widths, strict=True))
                    for row in rows
                )
                return 1.5 + sum(0.5 + math.ceil(1.2 * most / self.line_chars) for most in wraps)

    def phrase(self, least: int, most: int, longest: int = 99) -> str:
        words = [word for word in self.words if len(word) <= longest]
        chosen = [self.rng.choice([word for word in words if word.isalpha()])]
        chosen += self.rng.choices(words, k=self.rng.randint(least, most) - 1)
        text = ("" if self.cjk else " ").join(chosen)
        return text[0].upper() + text[1:]

    def sentence(self) -> str:
        return self.phrase(6, 18) + ("。" if self.cjk else ".")

    def paragraph(self) -> Paragraph:
        sentences = [self.sentence() for _ in range(self.rng.randint(1, 5))]
        lead = 2 if not self.cjk and self.rng.random() < 0.12 else 0
        return Paragraph(("" if self.cjk else " ").join(sentences), lead)

    def items(self, nested: bool = False) -> Items:
        rng, most = self.rng, self.rng.choice((5, 20))
        entries = [
            (self.phrase(2, most), self.items(True) if not nested and rng.random() < 0.2 else None)
            for _ in range(rng.randint(2, 3 if nested else 5))
        ]
        return Items(rng.random() < 0.4, entries)

    def code(self) -> Code:
        forms = CODE[: self.rng.randint(3, 4)]
        return Code([form.format(*self.rng.sample(NAMES, 2)) for form in forms])

    def table(self) -> Table:
        rng, document = self.rng, self.document
        count = rng.randint(2, max(2, min(6, int(document.column_width / document.size / 7))))
        numeric = [column > 0 and rng.random() < 0.6 for column in range(count)]
        weights = [1 if number else 1.5 for number in numeric]
        whole = rng.choice((0.8, 1)) if document.columns == 1 else 1
        most, empty = rng.choice((1, 2, 7)), rng.choice((0, 0, 0.15))

        def cell(column: int) -> str:
            if column and rng.random() < empty:
                return ""
            if numeric[column]:
                return ("{:,.0f}", "{:.1f}", "{:.0f}%")[column % 3].format(10 ** rng.uniform(0, 4))
            return self.phrase(1, most, longest=8)

        rows = [[self.phrase(1, 2, longest=6) for _ in range(count)]]
        rows += [[cell(column) for column in range(count)] for _ in range(rng.randint(2, 7))]
        style = rng.choice(("ruled", "unruled", "booktabs", "zebra"))
        widths = [whole * weight / sum(weights) for weight in weights]
        return Table(style, rows, widths, numeric, rng.random() < 0.7)
