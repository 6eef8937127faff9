"""Standard sets of labelled texts.

The checksums are those of torchtext (MD5) and of Hugging Face Datasets (Yahoo Answers), and one on
which several users of the mirror agree (AG's News). The authors of those two publish on Google
Drive, which has no plain download, so they come from fast.ai's mirror.
"""

from mithridate.engine.downloads import Published, by_name

FAST_AI = "https://s3.amazonaws.com/fast-ai-nlp"
TOPICS = ("train.csv", "test.csv", "classes.txt")

DATASETS = by_name(
    Published(
        "imdb",
        "50,000 film reviews, positive or negative (Maas et al., 2011), who ask to be cited",
        "https://ai.stanford.edu/~amaas/data/sentiment/aclImdb_v1.tar.gz",
        "md5:7c2ac02c03563afcf9b574c7e56c153a",
        "aclImdb",
        ("train/neg", "train/pos", "test/neg", "test/pos"),
    ),
    Published(
        "ag-news",
        "News in 4 topics (Gulli's corpus; Zhang, Zhao and LeCun, 2015), for non-commercial use",
        f"{FAST_AI}/ag_news_csv.tgz",
        "sha256:9a8c300eabb45750237fcc669f61cb8a3448f3ef6f6098e1ce340e444f6872be",
        "ag_news_csv",
        TOPICS,
    ),
    Published(
        "yahoo-answers",
        "Questions and answers in 10 topics (Zhang, Zhao and LeCun, 2015), under Yahoo's terms",
        f"{FAST_AI}/yahoo_answers_csv.tgz",
        "sha256:2d4277855faf8b35259009425fa8f7fe1888b5644b47165508942d000f4c96ae",
        "yahoo_answers_csv",
        TOPICS,
    ),
    Published(
        "sst-2",
        "Sentences of film reviews (Socher et al., 2013), as GLUE splits them, under their terms",
        "https://dl.fbaipublicfiles.com/glue/data/SST-2.zip",
        "md5:9f81648d4199384278b86e315dac217c",
        "SST-2",
        ("train.tsv", "dev.tsv"),  # its test file has no labels
    ),
)
