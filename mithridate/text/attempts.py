"""The stored record of one attack on one text: how it can end, and its columns."""

import pyarrow as pa

SUCCESS, FAILURE, SKIPPED, ERROR = "success", "failure", "skipped", "error"
OUT_OF_QUERIES, NO_CANDIDATES = "out of queries", "no word has a substitute"
UNBREAKABLE = "no permitted swaps break it"
SPAN = {"start": pa.int32(), "end": pa.int32()}
SWAP = pa.struct(
    SPAN
    | dict.fromkeys(("old_word", "new_word"), pa.string())
    | dict.fromkeys(("is_entity", "is_unknown"), pa.bool_())
)
ATTEMPTS = pa.schema(
    dict.fromkeys(("row", "prediction", "queries", "tokens"), pa.int64())
    | dict.fromkeys(("label", "status", "fault", "reason", "text", "adversarial_text"), pa.string())
    | {"swaps": pa.list_(SWAP), "saliency": pa.list_(pa.struct(SPAN | {"saliency": pa.float64()}))}
)
