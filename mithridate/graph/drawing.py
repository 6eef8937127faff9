"""A target's neighbourhood, laid out for `templates/neighbourhood.html`.

The target's two ends stand on the left, one above the other. Each other triple has a line of its
own, with its far end on the right, so that no labels can collide.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from mithridate.engine.results import Row

WIDTH, BOX, LINE = 440, 124, 34  # in pixels: the drawing, an entity's box, and a triple's line
NEAR, FAR = 2, WIDTH - BOX - 2  # where the boxes of the two columns start
BEND = NEAR + BOX + 50  # where a curve from an end of the target becomes level
TARGET, CONTEXT = "target", "context"


class Link(NamedTuple):
    subject: str
    relation: str
    object: str
    kind: str  # TARGET, CONTEXT, or an edit's action


class Box(NamedTuple):
    label: str
    x: float
    y: float
    kind: str


class Arrow(NamedTuple):
    link: Link
    path: str
    is_backward: bool  # the path starts at the link's object
    x: float  # of the label
    y: float
    is_upright: bool = False  # then its label starts at x, and has less room


@dataclass
class Drawing:
    boxes: list[Box] = field(default_factory=list)
    arrows: list[Arrow] = field(default_factory=list)
    height: float = 0
    width, box_width = WIDTH, BOX

    def fan(self, end: str, links: list[Link], kind: str = TARGET) -> float:
        """Below what is drawn, an entity with its triples. Gives the entity's height."""
        top, lines = self.height + LINE / 2 + 6, max(1, len(links))
        middle = top + LINE * (lines - 1) / 2
        self.boxes.append(Box(end, NEAR, middle, kind))
        for number, link in enumerate(links):
            y, is_backward = top + LINE * number, link.subject != end
            start = middle + (y - middle) * 0.6 / lines  # spread, so that arrowheads stay apart
            path = (
                f"M{NEAR + BOX + 1} {start:.1f}C{BEND - 20} {start:.1f} {BEND - 30} {y} {BEND} {y}"
                f"H{FAR - 1}"
            )
            self.arrows.append(Arrow(link, path, is_backward, (BEND + FAR) / 2 - 4, y - 7))
            self.boxes.append(Box(link.subject if is_backward else link.object, FAR, y, link.kind))
        self.height += LINE * lines + 6
        return middle

    def join(self, subject: str, links: list[Link], top: float, bottom: float) -> None:
        """The triples between the target's own ends."""
        for number, link in enumerate(links):
            y = (top + bottom) / 2 + 18 * (number - (len(links) - 1) / 2) + 4
            path = f"M{NEAR + 10 + 12 * number} {top + 13}V{bottom - 13}"
            x = NEAR + 8 + 12 * len(links)
            self.arrows.append(Arrow(link, path, link.subject != subject, x, y, is_upright=True))


def drawn(case: Row) -> Drawing:
    """Of one of a summary's `most_harmed`."""
    subject, _, object_ = case["target"]
    kinds = {TARGET: [case["target"]], case["action"]: case["triples"]}
    kinds[CONTEXT] = case["neighbours"]
    between, above, below, apart = places = [list[Link]() for _ in range(4)]
    for link in (Link._make([*t, kind]) for kind, triples in kinds.items() for t in triples):
        ends = {link.subject, link.object}
        fits = [ends == {subject, object_}, subject in ends, object_ in ends, True]
        places[fits.index(True)].append(link)
    drawing = Drawing()
    top = drawing.fan(subject, above)
    bottom = top + 18 * len(between) + 50  # at least, for the labels between the two ends
    drawing.height = max(drawing.height, bottom - LINE * max(1, len(below)) / 2 - 6)
    drawing.join(subject, between, top, drawing.fan(object_, below))
    for link in apart:
        drawing.fan(link.subject, [link], link.kind)
    return drawing
