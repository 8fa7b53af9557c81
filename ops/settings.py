"""A collection's settings: one validated object, whichever front door it came through."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Annotated, Any, Literal, get_args, get_origin

from cronsim import CronSim, CronSimError
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from covey.ops.errors import InputError
from covey.ops.methods.tuning import TUNINGS, Decay, Optimizer

DINOV2 = "vit_small_patch14_dinov2.lvd142m"
MAX_CLUSTERS = 2000
TRAINED_ENCODERS = ("simclr", "swav", "sela", "deepcluster", "scratch")
MethodName = Literal["scan", "kmeans", "spice", "cc", "pica", "dccm", "dec", "dcn"]
METHODS: tuple[str, ...] = get_args(MethodName)
NEED_FEATURES = ("scan", "kmeans", "spice")  # The others can learn theirs from scratch.


def as_choice(value: Any, choices: Iterable[str]) -> Any:
    """The choice that `value` spells, whatever its case and spaces, or else `value` itself."""

    def letters(text: str) -> str:
        return re.sub(r"[\s._-]", "", unicodedata.normalize("NFKC", text)).lower()

    if not isinstance(value, str):
        return value
    return next((choice for choice in choices if letters(choice) == letters(value)), value)


def _cluster_count(value: Any) -> int | str:
    text = str(value).strip().lower()
    if text == "auto":
        return text
    if not text.isdecimal() or not 1 <= int(text) <= MAX_CLUSTERS:
        raise ValueError(f"give 'auto' or a whole number from 1 to {MAX_CLUSTERS}")
    return int(text)


def _cron(value: str | None) -> str | None:
    if value is None:
        return None
    try:
        if len(value.split()) == 5 and next(CronSim(value, datetime.now()), None):
            return " ".join(value.split())
    except CronSimError:
        pass
    raise ValueError("give five cron fields in quotes, such as '0 3 * * *' for 03:00 each day")


def _host_and_port(value: str | None) -> str | None:
    # Ray takes other words as an order to start a cluster, and Ray Data cannot use ray://.
    if value is not None and not (
        (parts := re.fullmatch(r"([\w.-]+|\[[\w:]+\]):(\d+)", value)) and int(parts[2]) < 2**16
    ):
        raise ValueError("give the head node's host and port, such as head:6379")
    return value


def _tuning(value: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    checked = {}
    words = (*get_args(Optimizer), *get_args(Decay))
    for given, options in value.items():
        name = as_choice(given, TUNINGS)
        options = {option: as_choice(chosen, words) for option, chosen in options.items()}
        if name not in TUNINGS:
            raise ValueError(f"{name} has no tuning; name one of {', '.join(TUNINGS)}")
        try:
            checked[name] = TUNINGS[name](**options).model_dump(exclude_unset=True)
        except ValidationError as error:
            fault = error.errors()[0]
            if fault["type"] == "extra_forbidden":
                known = ", ".join(TUNINGS[name].model_fields)
                raise ValueError(f"{name} has no {fault['loc'][0]}; it has {known}") from None
            raise ValueError(f"for {name}'s {fault['loc'][0]}, {fault['msg'].lower()}") from None
    return checked


class Settings(BaseModel, frozen=True, extra="forbid"):
    source: str = Field(
        description="A folder, a .parquet or .csv file, or the name of a torchvision data set."
    )
    n_clusters: Annotated[int | Literal["auto"], BeforeValidator(_cluster_count)] = Field(
        "auto", description="The number of clusters, or auto to let covey choose it."
    )
    encoder: str = Field(
        DINOV2,
        description="A timm model name or a folder with a covey encoder; simclr, swav, sela or "
        "deepcluster to train one; or scratch for a new network that the method trains.",
    )
    method: MethodName = Field("scan", description="How first clusters are found.")
    train_on: Literal["embeddings", "pixels"] = Field(
        "embeddings", description="pixels has the method and the retraining train the network."
    )
    sizes: Literal["any", "equal"] = Field(
        "any", description="equal gives textbook SCAN, which assumes clusters of one size."
    )
    retraining: Literal["fixmatch", "self-labelling", "none"] = Field(
        "fixmatch",
        description="SPICE's FixMatch, SCAN's self-labelling, or none to keep the first clusters.",
    )
    preset: Literal["fast", "default", "best"] = Field(
        "default",
        description="fast embeds smaller images. best embeds larger ones and retrains the network.",
    )
    labels: str | None = Field(
        None, description="A column of true labels, or folders. They only score the result."
    )
    seed: int = Field(0, ge=0, lt=2**31, description="The same seed gives the same result.")
    image_size: int | None = Field(
        None, ge=8, le=1024, description="The encoder's input in pixels a side, if not the usual."
    )
    start_from: str | None = Field(
        None, description="A timm model whose weights a trained encoder starts from."
    )
    epochs: int | None = Field(
        None, ge=1, description="Epochs of encoder training, if not what fits the device."
    )
    network: Literal["auto", "small-cnn", "resnet18", "resnet34"] = Field(
        "auto", description="What trains from scratch. auto is resnet18 on a GPU, else small-cnn."
    )
    sobel: bool = Field(False, description="A network trained from scratch sees only gray edges.")
    tuning: Annotated[dict[str, dict[str, Any]], AfterValidator(_tuning)] = Field(
        {}, description="Options by method, such as {cc: {epochs: 1000, batch_size: 256}}."
    )
    keep_color: bool = Field(False, description="Train without changing hue or saturation.")
    keep_orientation: bool = Field(False, description="Train without mirroring images.")
    schedule: Annotated[str | None, AfterValidator(_cron)] = Field(
        None, description="A cron expression, in local time, on which to re-cluster."
    )
    watch: bool = Field(False, description="Place new images as they arrive, between runs.")
    ray_address: Annotated[str | None, AfterValidator(_host_and_port)] = Field(
        None, description="HOST:PORT of a Ray cluster on which to embed, and to train on pixels."
    )
    ray_gpus: int = Field(0, ge=0, description="How many of its GPUs to use. 0 uses its CPUs.")

    @field_validator("*", mode="before")
    @classmethod
    def _forgive_case_and_spaces(cls, value: Any, info: ValidationInfo) -> Any:
        kind = cls.model_fields[str(info.field_name)].annotation
        if get_origin(kind) is Literal:
            return as_choice(value, get_args(kind))
        return as_choice(value, TRAINED_ENCODERS) if info.field_name == "encoder" else value

    @model_validator(mode="after")
    def _training_settings_need_training(self) -> Settings:
        if self.start_from and self.encoder not in set(TRAINED_ENCODERS) - {"scratch"}:
            raise ValueError(
                "start_from needs --encoder simclr, swav, sela or deepcluster; "
                "set one, or set start_from: null"
            )
        if self.encoder == "scratch" and self.method in NEED_FEATURES:
            raise ValueError(
                f"{self.method} cannot start from scratch; use --encoder simclr, "
                "or the method cc, pica, dccm, dec or dcn"
            )
        if self.method_trains_network and self.n_clusters in ("auto", 1):
            raise ValueError("training a method on pixels needs -k with a number from 2 up")
        return self

    @property
    def on_pixels(self) -> bool:
        return self.train_on == "pixels" or self.encoder == "scratch"

    @property
    def method_trains_network(self) -> bool:
        return self.on_pixels and self.method != "kmeans"

    def tuned(self, name: str) -> Any:
        """The options of a method, as its class in `TUNINGS`."""
        return TUNINGS[name](**self.tuning.get(name, {}))

    def shaping(self) -> dict[str, Any]:
        """The settings that can change which cluster an image gets."""
        return self.model_dump(
            exclude={"source", "labels", "schedule", "watch", "ray_address", "ray_gpus"}
        )


def validated(values: Mapping[str, Any]) -> Settings:
    refuse_unknown(values)
    try:
        return Settings(**values)
    except ValidationError as error:
        fault = error.errors()[0]
        message = fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "missing":
            raise InputError("A new collection needs a source. Give one.") from None
        if fault["loc"][:1] == ("tuning",):
            raise InputError(f"Bad tuning: {message[0].lower()}{message[1:]}.") from None
        where = (
            f"{fault['loc'][0]} cannot be {fault['input']!r}" if fault["loc"] else "Bad settings"
        )
        raise InputError(f"{where}: {message[0].lower()}{message[1:]}.") from None


def refuse_unknown(values: Mapping[str, Any]) -> None:
    for name in values:
        if name not in Settings.model_fields:
            nearest = difflib.get_close_matches(name, Settings.model_fields, 1, cutoff=0)[0]
            raise InputError(f"There is no setting {name!r}. Did you mean {nearest!r}?")
