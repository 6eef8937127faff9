"""Standard graphs. The checksum is the one that TensorFlow Datasets publishes."""

from mithridate.engine.downloads import Published, by_name

CONVE = "https://github.com/TimDettmers/ConvE/raw/master"
SPLITS = ("train.txt", "valid.txt", "test.txt")

DATASETS = by_name(
    Published(
        "wn18rr",
        "WordNet's senses and 11 relations (Dettmers et al., 2018), under the WordNet licence",
        f"{CONVE}/WN18RR.tar.gz",
        "sha256:1eb9152f804c140d163462c0d49f65e5a0b30ab5fbb375c5e3353c11a6249060",
        "",
        SPLITS,
    ),
    Published(
        "fb15k-237",
        "Freebase facts in 237 relations (Toutanova and Chen, 2015), under Microsoft's terms",
        "https://download.microsoft.com/download/8/7/0/8700516A-AB3D-4850-B4BB-805C515AECE1/"
        "FB15K-237.2.zip",
        None,
        "Release",
        SPLITS,
    ),
    Published(
        "yago3-10",
        "A million facts of YAGO3 (Mahdisoltani et al., 2015; Dettmers et al., 2018), under "
        "YAGO's terms",
        f"{CONVE}/YAGO3-10.tar.gz",
        None,
        "",
        SPLITS,
    ),
)
