"""Stage 3: a vector per distinct image. The output lists ids; the vectors stay in their shards."""

from pathlib import Path

import pandas as pd

from covey.ops.encoders.embedding import Encoder
from covey.ops.errors import InputError
from covey.ops.stages.images import require_enough
from covey.ops.stages.run import Run, table_digest
from covey.ops.store.outputs import Facts, Output

CODE_VERSION = 1


def build(run: Run) -> Output:
    encoder = Encoder(run.input("encoder").path)
    embedded, failures, new = encoder.embed_new(
        run.source, run.input("images").table(), run.settings
    )
    if not len(embedded.ids):
        reason = next(iter(failures.values()))
        raise InputError(
            f"No image in {run.source.location} can be read ({reason}). Check its files."
        )
    require_enough(run, len(embedded.ids))
    run.news |= {"newly_embedded": new, "already_stored": len(embedded.ids) - new}
    ids = embedded.ids.to_frame(index=False, name="image_id")
    # Later stages depend on this alone, so a broken file that comes or goes re-clusters nothing.
    vectors = table_digest(ids.assign(encoder=encoder.spec.fingerprint))

    def make(folder: Path) -> Facts:
        ids.to_parquet(folder / "embeddings.parquet")
        reasons = pd.DataFrame(
            sorted(failures.items()), columns=["image_id", "reason"], dtype="str"
        )
        reasons.to_parquet(folder / "failures.parquet")
        return {
            "rows": len(ids),
            "dimensions": encoder.spec.dimensions,
            "megabytes": round(embedded.vectors.nbytes / 1e6, 1),
            "undecodable": len(failures),
            "shards": str(encoder.store.path),
            "vectors": vectors,
        }

    return run.build("embeddings", [CODE_VERSION, vectors, sorted(failures.items())], make)
