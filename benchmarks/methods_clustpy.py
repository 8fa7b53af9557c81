"""ClustPy's DEC and DCN, with its defaults, on the vectors that `benchmarks.methods` uses.

python -m benchmarks.methods_clustpy [dec] [dcn]
"""

import argparse
import time

import pandas as pd
from clustpy.deep import DCN, DEC

from benchmarks.methods import percent_scores
from benchmarks.sets import embedded
from benchmarks.tables import markdown

PEERS = {"dec": DEC, "dcn": DCN}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=list(PEERS))
    data, rows = embedded("cifar10-test").look, {}
    for name in parser.parse_args().methods:
        started = time.process_time()
        labels = PEERS[name](data.n_classes, random_state=0).fit(data.vectors).labels_
        percent = percent_scores(data.classes, labels)
        rows[f"ClustPy {name}"] = {**percent, "CPU seconds": time.process_time() - started}
    print(markdown(pd.DataFrame(rows).T, 1))


if __name__ == "__main__":
    main()
