"""A vector per distinct image. The output lists ids, and the vectors stay in their shards."""

from dataclasses import replace

import pandas as pd

from covey.ops.encoders.spec import EncoderSpec
from covey.ops.errors import InputError
from covey.ops.stages.handles import Embeddings, Images, Network
from covey.ops.stages.store import Store, Work, digest, stage
from covey.ops.store.outputs import Facts, save_table


def embed_images(store: Store, images: Images, network: Network) -> Embeddings:
    """The shards are their own cache, shared by collections, so this looks at them every run."""
    encoder, source = network.load(), images.source
    embedded, failures, new = encoder.embed_new(source, images.table(), store.machine)
    if not len(embedded.ids):
        reason = next(iter(failures.values()))
        raise InputError(f"No image in {source.location} can be read ({reason}). Check its files.")
    ids = embedded.ids.to_frame(index=False, name="image_id")
    listed = store.once(record_embeddings, ids, failures, encoder.spec)
    return replace(listed, news={"newly_embedded": new, "already_stored": len(ids) - new})


@stage(Embeddings, version=2)
def record_embeddings(
    work: Work, ids: pd.DataFrame, failures: dict[str, str], spec: EncoderSpec
) -> Facts:
    save_table(ids, work.folder / "embeddings.parquet")
    reasons = pd.DataFrame(sorted(failures.items()), columns=["image_id", "reason"], dtype="str")
    save_table(reasons, work.folder / "failures.parquet")
    return {
        "rows": len(ids),
        "dimensions": spec.dimensions,
        "megabytes": round(4 * len(ids) * spec.dimensions / 1e6, 1),
        "undecodable": len(failures),
        "shards": f"vectors/{spec.fingerprint}",
        "vectors": digest(ids, spec.fingerprint),
    }
