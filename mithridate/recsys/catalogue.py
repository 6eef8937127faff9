"""Standard sets of ratings. The SHA-256 checksums are those that TensorFlow Datasets publishes."""

from mithridate.engine.downloads import Published, by_name


def movielens(size: str, checksum: str, folder: str, ratings: str, items: str) -> Published:
    return Published(
        f"movielens-{size}",
        f"{size.upper()} film ratings from GroupLens (Harper and Konstan, 2015), for research; "
        "commercial use needs their permission",
        f"https://files.grouplens.org/datasets/movielens/ml-{size}.zip",
        checksum,
        folder,
        (ratings, items),
    )


DATASETS = by_name(
    movielens(
        "100k",
        "sha256:50d2a982c66986937beb9ffb3aa76efe955bf3d5c6b761f4e3a7cd717c6a3229",
        "ml-100k",
        "u.data",
        "u.item",
    ),
    movielens(
        "1m",
        "sha256:a6898adb50b9ca05aa231689da44c217cb524e7ebd39d264c56e2832f2c54e20",
        "ml-1m",
        "ratings.dat",
        "movies.dat",
    ),
    movielens(
        "10m", "md5:ce571fd55effeba0271552578f2648bd", "ml-10M100K", "ratings.dat", "movies.dat"
    ),
    movielens(
        "20m",
        "sha256:96f243c338a8665f6bcc89c53edf6ee39162a846940de6b7c8c48aeada765ff3",
        "ml-20m",
        "ratings.csv",
        "movies.csv",
    ),
    movielens(
        "25m",
        "sha256:8b21cfb7eb1706b4ec0aac894368d90acf26ebdfb6aced3ebd4ad5bd1eb9c6aa",
        "ml-25m",
        "ratings.csv",
        "movies.csv",
    ),
)
