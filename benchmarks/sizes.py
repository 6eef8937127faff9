"""The inputs that cases run on: generated ones by size, and real ones from a folder."""

from dataclasses import dataclass, field

DOMAINS = ("start", "graph", "text", "recsys")
# A tier says which cases an input is worth. Every case is in TINY, which only proves that it runs.
TINY, QUICK, SMALL, LARGE, TENFOLD, FP32 = "tiny", "quick", "small", "large", "tenfold", "fp32"


@dataclass(frozen=True)
class Size:
    tier: str
    graph: dict = field(default_factory=dict)  # for each domain, the generator's arguments
    text: dict = field(default_factory=dict)
    recsys: dict = field(default_factory=dict)
    files: tuple[str, ...] = ()  # or real data of one domain: its path, then any that go with it
    examples: int = 100  # texts attacked
    epochs: int = 4  # of a text model

    def has(self, domain: str) -> bool:
        return not self.files or self.files[0].startswith(domain)


USUAL = {
    "graph": {"triples": 60_000, "entities": 12_000},
    "text": {"count": 2000, "words": 30},
    "recsys": {"count": 80_000, "users": 1000, "items": 1400},
}
SIZES = {
    TINY: Size(
        TINY,
        {"triples": 1200, "entities": 150, "relations": 6},
        {"count": 160, "words": 12},
        {"count": 4000, "users": 150, "items": 160},
        examples=4,
        epochs=1,
    ),
    QUICK: Size(QUICK, **USUAL, epochs=2),
    SMALL: Size(SMALL, **USUAL),
    # Of another shape too: a dense graph of many relations, long texts, and fuller profiles.
    LARGE: Size(
        LARGE,
        {"triples": 200_000, "entities": 9000, "relations": 90},
        {"count": 2000, "words": 200},
        {"count": 400_000, "users": 2500, "items": 2500},
        examples=30,
        epochs=2,
    ),
    TENFOLD: Size(
        TENFOLD,
        {"triples": 600_000, "entities": 120_000},
        {"count": 20_000, "words": 30},
        {"count": 800_000, "users": 10_000, "items": 1400},
        examples=1000,
        epochs=1,
    ),
    FP32: Size(FP32, **USUAL),
    "wn18rr": Size(SMALL, files=("graph/wn18rr",)),
    "fb15k-237": Size(LARGE, files=("graph/fb15k-237",)),
    "human-genes": Size(LARGE, files=("graph/human-genes.tsv.gz",)),
    "sst2": Size(SMALL, files=("text/sst2_validation.csv.gz", "text/sst2_train.csv.gz"), epochs=2),
    "agnews": Size(
        SMALL, files=("text/agnews_test.csv.gz", "text/agnews_train_part.csv.gz"), epochs=2
    ),
    "imdb": Size(
        LARGE, files=("text/imdb_test.parquet", "text/imdb_train.parquet"), examples=30, epochs=2
    ),
    "ml-100k": Size(SMALL, files=("recsys/ml-100k/u.data", "recsys/ml-100k/u.item")),
    "ml-1m": Size(LARGE, files=("recsys/ml-1m/ratings.csv.gz",)),
    "amazon-spam": Size(SMALL, files=("recsys/amazon-spam/ratings.txt.gz",)),
}
GENERATED, UNTUNED = (SMALL, LARGE, TENFOLD, FP32), ("human-genes", "amazon-spam")
