"""A published encoder gives the vectors that its authors' code does, whatever form it runs in."""

import io
import json

import numpy as np
import onnx
import pytest
import timm
import torch
from PIL import Image
from sklearn.datasets import load_sample_image
from timm.data import create_transform, resolve_model_data_config

from covey.ops.clustering.network_retraining import trainable
from covey.ops.encoders import networks
from covey.ops.encoders.choice import ready_encoder
from covey.ops.encoders.embedding import Encoder
from covey.ops.encoders.networks import SMALL_CNN, Backbone, Resized, untrained
from covey.ops.encoders.pretrained import cached_encoder
from covey.ops.encoders.probes import agreement
from covey.ops.encoders.quantizing import save_in_fewest_bits
from covey.ops.encoders.shortcuts import with_shortcuts
from covey.ops.encoders.spec import ONNX_FILE, SPEC_FILE, EncoderSpec
from covey.ops.errors import InputError
from covey.ops.images.crop import Crop
from covey.ops.images.given import GivenImages
from covey.ops.settings import DINOV2, Settings
from covey.ops.stages.start import updated_settings
from covey.ops.store.outputs import build_once
from covey.ops.training.loop import seeded

FRAGILE = "hf-hub:timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k"
RELEASED_RECORD = {
    "architecture": "covey-small-cnn",
    "runtime": "torch",
    "dimensions": 256,
    "image_size": 32,
    "mean": [0.5, 0.5, 0.5],
    "std": [0.25, 0.25, 0.25],
    "weights_digest": "1f87b9f9cba3644ed51e1c504be9116ecd7fe307e0922305ce233834827ad7dd",
    "decoding": 1,
}


def parts_of_photos():
    photos = [load_sample_image(name) for name in ("china.jpg", "flower.jpg")]
    corners = [(0, 0), (150, 40), (60, 170), (170, 300)]
    return [Image.fromarray(p[y : y + 250, x : x + 330]) for p in photos for y, x in corners]


def embedded(encoder, pictures):
    files = [io.BytesIO() for _ in pictures]
    for picture, file in zip(pictures, files, strict=True):
        picture.save(file, "BMP")
    source = GivenImages([file.getvalue() for file in files])
    images = source.scan()
    batch = next(encoder.embed(source.readers(images), {}))
    return batch.vectors[batch.ids.get_indexer(images["image_id"])]


@pytest.mark.slow
def test_a_hub_model_that_8_bits_would_spoil_gives_timms_vectors(data, monkeypatch):
    network = timm.create_model(FRAGILE, pretrained=True, num_classes=0).eval()
    transform, pictures = create_transform(**resolve_model_data_config(network)), parts_of_photos()
    with torch.no_grad():
        exact = network(torch.stack([transform(picture) for picture in pictures])).numpy()
    settings = updated_settings(None, {"source": data, "encoder": FRAGILE})

    encoder = Encoder(ready_encoder(settings))

    assert encoder.spec.crop == Crop(share=0.9) and encoder.spec.float_layers >= 4
    assert agreement(exact, embedded(encoder, pictures)) > 0.98
    trainable(encoder).save(encoder.folder.with_name("float32"))
    monkeypatch.delattr("timm.models._factory.load_model_config_from_hf")  # It needs the hub.
    assert agreement(exact, embedded(Encoder(encoder.folder.with_name("float32")), pictures)) > 0.98


@pytest.mark.parametrize(
    "options",
    [{}, {"global_pool": "avg"}, {"qk_norm": True}, {"init_values": 0.5, "reg_tokens": 2}],
)
def test_shortcuts_change_no_vector_and_no_product_can_saturate(options, tmp_path):
    with seeded(0):
        shape = {"num_classes": 0, "embed_dim": 24, "depth": 2, "num_heads": 2}
        network = torch.nn.Sequential(
            Resized(24), timm.models.VisionTransformer(24, 8, **shape, **options)
        )
        pixels = torch.rand(3, 3, 32, 32)
    spec = EncoderSpec(architecture="test", runtime="torch", dimensions=24, image_size=32)
    backbone = Backbone(network, spec).eval()

    with torch.no_grad():
        torch.testing.assert_close(with_shortcuts(backbone)(pixels), backbone(pixels))
    if not options:
        save_in_fewest_bits(backbone, tmp_path)
        stored = map(onnx.numpy_helper.to_array, onnx.load(tmp_path / ONNX_FILE).graph.initializer)
        peak = max(np.abs(one.astype(int)).max() for one in stored if one.dtype == np.int8)
        assert 2 * 255 * peak < 2**15  # Without VNNI, two products are added in 16 bits.


def test_a_network_that_no_8_bit_form_suits_stays_in_float32(tmp_path):
    with seeded(0):
        network = timm.models.VisionTransformer(
            32, 8, num_classes=0, embed_dim=24, depth=2, num_heads=2
        )
    with torch.no_grad():
        network.blocks[1].attn.qkv.bias[2 * 24] = 1e4  # An outlier that the next layer ignores.
        network.blocks[1].attn.proj.weight[:, 0] = 0
        network.blocks[1].attn.proj.weight *= 100
        network.norm.bias += 100  # So that every plain cosine is near 1.
    spec = EncoderSpec(architecture="test", runtime="torch", dimensions=24, image_size=32)

    save_in_fewest_bits(Backbone(network, spec), tmp_path)

    assert EncoderSpec.load(tmp_path).runtime == "torch"
    assert {file.name for file in tmp_path.iterdir()} == {SPEC_FILE, "weights.safetensors"}


@pytest.mark.parametrize("mode", ["center", "squash", "border"])
@pytest.mark.parametrize("share", [1, 0.8])
def test_a_crop_is_timms(mode, share):
    picture = Image.fromarray(load_sample_image("flower.jpg")[:400])
    options = {"crop_pct": share, "crop_mode": mode, "mean": (0.5,) * 3, "normalize": False}
    theirs = create_transform(64, interpolation="bicubic", **options)(picture).permute(1, 2, 0)

    ours = Crop(share=share, mode=mode).pixels(picture, 64)

    assert np.abs(ours - theirs.numpy().astype(float)).mean() < 2


def test_a_released_record_keeps_its_fingerprint_and_each_later_field_changes_it(tmp_path):
    (tmp_path / SPEC_FILE).write_text(json.dumps(RELEASED_RECORD))
    spec = EncoderSpec.load(tmp_path)
    spec.save(tmp_path)
    changes = [{"crop": Crop(share=0.9)}, {"crop": Crop(mode="squash")}, {"float_layers": 1}]

    others = {spec.model_copy(update=change).fingerprint for change in changes}

    assert EncoderSpec.load(tmp_path).fingerprint == "4896980e7559b677c13b1a8971878e40"
    assert len(others - {spec.fingerprint}) == len(changes)


def test_an_encoder_that_the_released_version_cached_is_made_again(bare_home, monkeypatch):
    stale = bare_home / "encoders" / "fd169cb72596b017cd7c13401f7967df"  # The default's folder.
    build_once(stale, lambda folder: EncoderSpec(**RELEASED_RECORD).save(folder) or {})
    monkeypatch.setattr(networks, "pretrained", lambda *_: untrained(SMALL_CNN, 32))

    assert EncoderSpec.load(cached_encoder(DINOV2, 168, quantize=True).path).decoding == 2


@pytest.mark.parametrize(
    "name, advice",
    [
        ("timm/resnet18.a1_in1k", "or hf-hub:OWNER/NAME"),
        ("resnet18.nothing", "Unknown encoder"),
        ("no:such", "Unknown encoder"),
        ("hf-hub:", "Check the name"),
    ],
)
def test_a_wrong_name_gets_advice(name, advice):
    with pytest.raises(InputError, match=advice):
        ready_encoder(Settings(source="", encoder=name))


def test_a_hub_model_of_another_library_is_named(data):
    with pytest.raises(InputError, match="not a timm model"):
        ready_encoder(Settings(source="", encoder="hf-hub:facebook/dinov2-small"))
