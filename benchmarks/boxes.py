"""`python -m benchmarks.boxes IMAGES ANNOTATIONS`: a run on boxes, beside k-means on the crops."""

import argparse
from unittest import mock

import pandas as pd

import covey
from benchmarks.tables import markdown
from covey.ops.images import boxes
from covey.ops.report.scores import score_rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images")
    parser.add_argument("annotations")
    parser.add_argument("-k", required=True, help="the number of classes")
    parser.add_argument("--name", default="boxes", help="of the collection that it makes")
    parser.add_argument("--preset", default="default")
    given = parser.parse_args()
    with mock.patch.object(boxes, "decode", wraps=boxes.decode) as decode:
        result = covey.run(
            given.images,
            given.k,
            name=given.name,
            boxes=given.annotations,
            labels="class",
            preset=given.preset,
        )
    table = result.assignments
    print(f"{result.summary}. {table['path'].nunique()} photos, decoded {decode.call_count} times.")
    print(markdown(pd.DataFrame(score_rows(result.stages["evaluation"])).set_index("stage"), 3))
    print(*result.warnings, table["reason"].value_counts().to_string(), sep="\n")


if __name__ == "__main__":
    main()
