"""A collection's settings: one validated object, whichever front door it came through."""

import difflib
import os
import re
import unicodedata
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Annotated, Any, Literal, Self, get_args, get_origin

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

from covey.ops.class_list import class_list
from covey.ops.errors import InputError
from covey.ops.tuning import TUNINGS, Decay, Optimizer
from covey.ops.word_list import word_list

DINOV2 = "vit_small_patch14_dinov2.lvd142m"
BOTH = "dinov2+siglip2"
HUB_PREFIXES = ("hf-hub:", "hf_hub:")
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


def _path_or_none(value: Any) -> Any:
    """One that holds from any working folder."""
    if isinstance(value, str) and "://" in value:
        raise ValueError("annotations are read from a disk, so download them first")
    if isinstance(value, str | os.PathLike):
        return os.path.abspath(os.path.expanduser(value)) if os.fspath(value) else None
    return value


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


class Group(BaseModel, frozen=True, extra="forbid"):
    """The settings of one stage. It is given no others, and these are part of its fingerprint."""

    @field_validator("*", mode="before")
    @classmethod
    def _forgive_case_and_spaces(cls, value: Any, info: ValidationInfo) -> Any:
        kind = cls.model_fields[str(info.field_name)].annotation
        if get_origin(kind) is Literal:
            return as_choice(value, get_args(kind))
        is_encoder = info.field_name == "encoder"
        return as_choice(value, ("auto", *TRAINED_ENCODERS)) if is_encoder else value

    def in_effect(self) -> dict[str, Any]:
        """Those that matter, given the rest. A method's options are under `tuning.METHOD`."""
        return self.model_dump()


class SourceSettings(Group, frozen=True):
    source: str = Field(
        description="A folder, table, archive, pattern, bucket or torchvision data set's name."
    )
    image_column: str | None = Field(None, description="A table's column of images.")
    path_column: str | None = Field(None, description="A table's column of paths.")
    embedding_column: str | None = Field(None, description="A table's column of vectors.")
    labels: str | None = Field(
        None, description="A column of true labels, or folders. They only score the result."
    )
    boxes: Annotated[str | None, BeforeValidator(_path_or_none)] = Field(
        None, description="COCO, YOLO or VOC annotations, whose boxes are then the images."
    )
    frames_every: Annotated[float | None, AfterValidator(lambda seconds: seconds or None)] = Field(
        None,
        ge=0,
        allow_inf_nan=False,
        description="Take videos too: a frame every so many seconds.",
    )

    @model_validator(mode="after")
    def _boxes_are_of_photos(self) -> Self:
        if self.boxes and self.frames_every:
            raise ValueError("boxes are not cut from videos; give --frames-every 0 or --boxes ''")
        return self


class Tuned(Group, frozen=True):
    seed: int = Field(0, ge=0, lt=2**31, description="The same seed gives the same result.")
    tuning: Annotated[dict[str, dict[str, Any]], AfterValidator(_tuning)] = Field(
        {}, description="Options by method, such as {cc: {epochs: 1000, batch_size: 256}}."
    )

    def tuned(self, name: str) -> Any:
        """The options of a method, as its class in `TUNINGS`."""
        return TUNINGS[name](**self.tuning.get(name, {}))

    def _training(self, *methods: str) -> dict[str, Any]:
        tunings = {
            f"tuning.{name}": self.tuning.get(name, {}) for name in methods if name in TUNINGS
        }
        return {"seed": self.seed, **tunings}


class ClusterSettings(Tuned, frozen=True):
    n_clusters: Annotated[int | Literal["auto"], BeforeValidator(_cluster_count)] = Field(
        "auto", description="The number of clusters, or auto to let covey choose it."
    )
    method: MethodName = Field("scan", description="How first clusters are found.")
    sizes: Literal["any", "equal"] = Field(
        "any", description="equal gives textbook SCAN, which assumes clusters of one size."
    )

    def in_effect(self) -> dict[str, Any]:
        used: dict[str, Any] = {"n_clusters": self.n_clusters, "method": self.method}
        if self.method == "scan":
            used["sizes"] = self.sizes
        start = ["autoencoder"] if self.method in ("dec", "dcn") else []
        return used | self._training(self.method, *start)


class NetworkSettings(Tuned, frozen=True):
    """What the two stages that can train on pixels share."""

    encoder: str = Field(
        "auto",
        description="auto is DINOv2-S and SigLIP 2 together. Or a timm model name; a folder with "
        "a covey encoder; simclr, swav, sela or deepcluster to train one; or scratch for a new "
        "network that the method trains.",
    )
    preset: Literal["fast", "default", "best"] = Field(
        "default",
        description="fast uses DINOv2-S alone. best embeds larger images and retrains it.",
    )
    train_on: Literal["embeddings", "pixels"] = Field(
        "embeddings", description="pixels has the method and the retraining train the network."
    )
    keep_color: bool = Field(False, description="Train without changing hue or saturation.")
    keep_orientation: bool = Field(False, description="Train without mirroring images.")

    @property
    def on_pixels(self) -> bool:
        return self.train_on == "pixels" or self.encoder == "scratch"

    def _augmentation(self) -> dict[str, Any]:
        return self.model_dump(include={"preset", "keep_color", "keep_orientation"})


class EncoderSettings(NetworkSettings, ClusterSettings, frozen=True):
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

    @property
    def method_trains_network(self) -> bool:
        return self.on_pixels and self.method != "kmeans"

    def in_effect(self) -> dict[str, Any]:
        names, training = {"encoder", "train_on"}, dict[str, Any]()
        if not is_local(self.encoder):
            names |= {"image_size"}
            if self.encoder == "auto" or ("dinov2" in self.encoder and self.image_size is None):
                names |= {"preset"}
        if self.encoder in TRAINED_ENCODERS:
            names |= {"start_from"} if self.start_from else {"start_from", "network", "sobel"}
            names |= set() if self.encoder == "scratch" else {"epochs"}
            training |= self._augmentation() | self._training(self.encoder)
        if self.on_pixels:
            names |= {"method"}
        if self.method_trains_network:
            training |= self._augmentation() | ClusterSettings.in_effect(self)
        return self.model_dump(include=names) | training


class RetrainingSettings(NetworkSettings, frozen=True):
    retraining: Literal["fixmatch", "self-labelling", "none"] = Field(
        "fixmatch",
        description="SPICE's FixMatch, SCAN's self-labelling, or none to keep the first clusters.",
    )

    @property
    def retrains_network(self) -> bool:
        return self.on_pixels or self.preset == "best"

    def in_effect(self) -> dict[str, Any]:
        used: dict[str, Any] = {"retraining": self.retraining}
        if self.retraining != "none":
            used |= self._training(self.retraining)
            if self.retrains_network:
                used |= self.model_dump(include={"encoder", "train_on"}) | self._augmentation()
        return used


class NamingSettings(Group, frozen=True):
    vocabulary: Annotated[list[str] | None, BeforeValidator(word_list)] = Field(
        None, description="The names to suggest for clusters, in place of the built-in ones."
    )
    classes: Annotated[dict[str, list[str]] | None, BeforeValidator(class_list)] = Field(
        None, description="The classes to sort into: names, each with any phrases, or a file."
    )

    def in_effect(self) -> dict[str, Any]:
        return self.model_dump(exclude_none=True)


class OperatingSettings(Group, frozen=True):
    """When and where work is done. No stage is given these."""

    schedule: Annotated[str | None, AfterValidator(_cron)] = Field(
        None, description="A cron expression, in local time, on which to re-cluster."
    )
    watch: bool = Field(False, description="Place new images as they arrive, between runs.")
    ray_address: Annotated[str | None, AfterValidator(_host_and_port)] = Field(
        None, description="HOST:PORT of a Ray cluster on which to embed, and to train on pixels."
    )
    ray_gpus: int = Field(0, ge=0, description="How many of its GPUs to use. 0 uses its CPUs.")


SHAPING: tuple[type[Group], ...] = (EncoderSettings, ClusterSettings, RetrainingSettings)
SHAPING_NAMES = {name for group in SHAPING for name in group.model_fields}
MODEL_NAMES = SHAPING_NAMES | set(NamingSettings.model_fields)  # No placement can change these.


class Settings(
    OperatingSettings,
    NamingSettings,
    RetrainingSettings,
    EncoderSettings,
    SourceSettings,
    frozen=True,
):
    """All the groups. A new setting goes in the group of the stage that reads it."""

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

    def only[Some: Group](self, group: type[Some]) -> Some:
        """One stage's settings. Any that have no effect on it are at their defaults."""
        return group(
            **_nested(group.in_effect(group(**self.model_dump(include=set(group.model_fields)))))
        )

    def shaping(self) -> dict[str, Any]:
        """The settings that decide which cluster an image gets."""
        return {
            name: value for group in SHAPING for name, value in self.only(group).in_effect().items()
        }

    def updated(self, used: Mapping[str, Any]) -> Settings:
        """With values in the form that `in_effect` gives."""
        return validated(_nested(flattened(self.model_dump()) | dict(used)))


def flattened(values: Mapping[str, Any]) -> dict[str, Any]:
    tunings = {f"tuning.{name}": options for name, options in (values.get("tuning") or {}).items()}
    return {name: value for name, value in values.items() if name != "tuning"} | tunings


def _nested(flat: Mapping[str, Any]) -> dict[str, Any]:
    values = {name: value for name, value in flat.items() if "." not in name}
    tuning = {
        name.partition(".")[2]: value for name, value in flat.items() if "." in name and value
    }
    return values | {"tuning": tuning} if tuning else values


def is_local(encoder: str) -> bool:
    return (os.sep in encoder or "/" in encoder) and not is_on_hub(encoder)


def is_on_hub(encoder: str) -> bool:
    return encoder.lower().startswith(HUB_PREFIXES)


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
        given = repr(fault["input"])
        shown = "a URL" if "://" in given else given  # It may hold a credential.
        where = f"{fault['loc'][0]} cannot be {shown}" if fault["loc"] else "Bad settings"
        raise InputError(f"{where}: {message[0].lower()}{message[1:]}.") from None


def refuse_unknown(values: Mapping[str, Any]) -> None:
    for name in values:
        if name not in Settings.model_fields:
            nearest = difflib.get_close_matches(name, Settings.model_fields, 1, cutoff=0)[0]
            raise InputError(f"There is no setting {name!r}. Did you mean {nearest!r}?")
