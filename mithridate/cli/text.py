"""`mithridate text ...`"""

from typing import Annotated

from typer import Argument, Context, Option, Typer

from mithridate.cli.options import Device, Json, Out, Seed, Workers
from mithridate.cli.output import call

app = Typer(no_args_is_help=True, help="Swap words for synonyms until a classifier errs.")
READING, SWAPS = "Reading", "What may be swapped"

Data = Annotated[
    str,
    Argument(
        metavar="DATA",
        help="Labelled texts: a file, one folder per class, or a folder of train and test parts.",
    ),
]
Model = Annotated[
    list[str] | None,
    Option(
        help="word-cnn, bilstm, lstm or char-cnn, with any parameters (lstm:glove=FILE); hf:NAME "
        "or a folder; file.py:object; or a file from --export. Repeatable.",
        show_default="word-cnn",
    ),
]
Train = Annotated[
    str | None,
    Option(metavar="DATA", help="The texts to train on.", show_default="a part of DATA"),
]
Attack = Annotated[
    list[str] | None,
    Option(
        help="An attack from `mithridate list`, with any parameters. Repeatable.",
        show_default="pwws, and in an audit search too",
    ),
]
Defence = Annotated[
    list[str] | None, Option(help="adversarial:added=N, which is attacked anew. Repeatable.")
]
Added = Annotated[
    list[int] | None,
    Option(
        metavar="N",
        help="How many adversarial training texts to add. Repeatable.",
        show_default="1000, 2000 and 4000, or fewer on little data",
    ),
]
Examples = Annotated[
    str | None, Option(metavar="N|all", help="A seeded sample of DATA.", show_default="all")
]
Export = Annotated[str | None, Option(metavar="FILE", help="Write the model as safetensors.")]
Candidates = Annotated[
    str,
    Option(
        help="grammatical, paper (the authors') or wordnet (TextAttack's).", rich_help_panel=SWAPS
    ),
]
StopWords = Annotated[
    str | None, Option(metavar="FILE", help="Words that are never swapped.", rich_help_panel=SWAPS)
]
Entities = Annotated[
    str | None,
    Option(
        help="What finds names: wordnet, wordnet+numbers, none, spacy:NAME or hf:NAME.",
        show_default="by the candidates",
        rich_help_panel=SWAPS,
    ),
]
MaxQueries = Annotated[
    int | None, Option(metavar="N", help="For each text.", rich_help_panel=SWAPS)
]
MaxChanged = Annotated[
    str | None,
    Option(
        metavar="N|SHARE", help="Words in a text: 3, or 0.1 of its tokens.", rich_help_panel=SWAPS
    ),
]
MinSimilarity = Annotated[
    float | None,
    Option(
        help="The least similarity of a text to its original, from 0 to 1.", rich_help_panel=SWAPS
    ),
]
Similarity = Annotated[
    str | None,
    Option(
        metavar="NAME|none",
        help="The Hugging Face sentence encoder that measures it.",
        show_default="all-MiniLM-L6-v2, with the hf extra",
        rich_help_panel=SWAPS,
    ),
]
TextColumn = Annotated[
    list[str] | None,
    Option(help="Its header, or its number from 1. Several are joined.", rich_help_panel=READING),
]
LabelColumn = Annotated[str | None, Option(help="Likewise.", rich_help_panel=READING)]
LabelMap = Annotated[
    str | None,
    Option(
        metavar="LABEL=CLASS,...", help="The model's class for each label.", rich_help_panel=READING
    ),
]


@app.command()
def train(
    context: Context,
    data: Data,
    model: Model = None,
    train: Train = None,
    examples: Examples = None,
    export: Export = None,
    text_column: TextColumn = None,
    label_column: LabelColumn = None,
    label_map: LabelMap = None,
    out: Out = None,
    seed: Seed = 0,
    workers: Workers = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Train a victim and measure its accuracy."""
    call("text", "train", **context.params)


@app.command()
def audit(
    context: Context,
    data: Data,
    model: Model = None,
    train: Train = None,
    attack: Attack = None,
    defence: Defence = None,
    examples: Examples = None,
    candidates: Candidates = "grammatical",
    stop_words: StopWords = None,
    entities: Entities = None,
    max_queries: MaxQueries = None,
    max_changed: MaxChanged = None,
    min_similarity: MinSimilarity = None,
    similarity: Similarity = None,
    text_column: TextColumn = None,
    label_column: LabelColumn = None,
    label_map: LabelMap = None,
    out: Out = None,
    seed: Seed = 0,
    workers: Workers = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Attack each text, and measure how much accuracy is left."""
    call("text", "audit", **context.params)


@app.command()
def harden(
    context: Context,
    data: Data,
    model: Model = None,
    train: Train = None,
    attack: Attack = None,
    added: Added = None,
    export: Export = None,
    examples: Examples = None,
    candidates: Candidates = "grammatical",
    stop_words: StopWords = None,
    entities: Entities = None,
    max_queries: MaxQueries = None,
    max_changed: MaxChanged = None,
    min_similarity: MinSimilarity = None,
    similarity: Similarity = None,
    text_column: TextColumn = None,
    label_column: LabelColumn = None,
    label_map: LabelMap = None,
    out: Out = None,
    seed: Seed = 0,
    workers: Workers = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Train again with adversarial training texts added, and attack anew."""
    call("text", "harden", **context.params)


@app.command()
def transfer(
    context: Context,
    data: Data,
    model: Model = None,
    train: Train = None,
    attack: Attack = None,
    examples: Examples = None,
    candidates: Candidates = "grammatical",
    stop_words: StopWords = None,
    entities: Entities = None,
    max_queries: MaxQueries = None,
    max_changed: MaxChanged = None,
    min_similarity: MinSimilarity = None,
    similarity: Similarity = None,
    text_column: TextColumn = None,
    label_column: LabelColumn = None,
    label_map: LabelMap = None,
    out: Out = None,
    seed: Seed = 0,
    workers: Workers = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Try the texts that break each model on all the others."""
    call("text", "transfer", **context.params)
