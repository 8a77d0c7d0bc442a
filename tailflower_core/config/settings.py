"""Every key of a run's config."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from tailflower_core.config.faults import Faults
from tailflower_core.config.section import Section
from tailflower_core.data.schema import Schema
from tailflower_core.errors import suggest

BUILT_IN_DATA = ("digits", "mnist", "fashion-mnist", "cifar10", "cifar100")
BUILT_IN_MODELS = ("linear", "mlp", "cnn", "resnet8", "resnet18", "resnet34")

Device = Annotated[
    Literal["cpu", "auto", "cuda"], BeforeValidator(lambda name: "cuda" if name == "gpu" else name)
]
AbsolutePath = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]
Names = Annotated[
    tuple[str, ...], BeforeValidator(lambda names: [names] if isinstance(names, str) else names)
]


class Imbalance(Section):
    factor: float = Field(ge=1)
    profile: Literal["exponential", "step"] = "exponential"


class Data(Section):
    source: str | None = None
    root: AbsolutePath = Field(default=Path("~/.cache/tailflower"), validate_default=True)
    test: AbsolutePath | None = None
    holdout: float = Field(default=0.2, gt=0, lt=1)
    label: str | tuple[str, ...] | None = None
    ignore: Names = ()
    keep: Names = ()
    classes: Names | None = None
    schema_: Schema | None = Field(default=None, alias="schema")
    image_size: Annotated[int, Field(ge=4, le=1024)] | None = None
    augment: bool = False
    imbalance: Imbalance | None = None

    @field_validator("source", mode="before")
    @classmethod
    def _locate(cls, source: object) -> object:
        if isinstance(source, str | Path) and source not in BUILT_IN_DATA:
            return str(Path(source).expanduser().resolve())
        return source


class Partition(Section):
    clients: Annotated[int, Field(ge=1, le=100_000)] | None = None
    alpha: Annotated[float, Field(ge=1e-6, le=1e9)] | None = None
    by: str | None = None

    @field_validator("alpha", mode="before")
    @classmethod
    def _iid_has_no_alpha(cls, alpha: object) -> object:
        return None if str(alpha).lower() == "iid" else alpha


class Model(Section):
    name: str | None = None
    pretrained: bool | None = None
    frozen: bool = False
    input_size: Annotated[int, Field(ge=16, le=1024)] | None = None

    @property
    def timm_name(self) -> str | None:
        return self.name[5:] if self.name and self.name.startswith("timm:") else None

    @model_validator(mode="after")
    def _only_timm_models_are_pretrained(self) -> Self:
        if self.timm_name is None and (self.pretrained or self.frozen or self.input_size):
            raise ValueError(
                "pretrained, frozen and input_size are for timm:NAME. Remove them, or name such "
                "a model."
            )
        # timm would take a name with a colon or a slash for a folder or a repository.
        if self.timm_name is not None and not re.fullmatch(r"\w[\w.-]*", self.timm_name):
            raise ValueError(f"{self.name!r} is not a name from timm.list_models().")
        if self.frozen and self.pretrained is False:
            raise ValueError("a frozen backbone must be pretrained. Remove one of the two keys.")
        return self

    @field_validator("name")
    @classmethod
    def _is_known(cls, name: str | None) -> str | None:
        if name is None or name in BUILT_IN_MODELS or ":" in name:
            return name
        raise ValueError(
            f"{name!r} is not a model. {suggest(name, BUILT_IN_MODELS)} "
            "Others are named as timm:NAME or module:factory."
        )


class StrategyChoice(Section):
    """A method's name. Its own settings stand beside it, and the method checks them."""

    model_config = ConfigDict(extra="allow")
    name: str | None = None

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class Train(Section):
    rounds: int = Field(default=60, ge=1, le=999_999)
    epochs: int = Field(default=1, ge=1, le=10_000)
    batch_size: PositiveInt = 32
    lr: float | None = Field(default=None, gt=0, le=1e30)
    momentum: float = Field(default=0.5, ge=0, lt=1)
    weight_decay: NonNegativeFloat = 0.0
    fraction: float = Field(default=1.0, gt=0, le=1)
    precision: Literal["float32", "bfloat16"] = "float32"


class Relabel(Section):
    round: PositiveInt
    quantile: float = Field(default=0.05, ge=0, lt=1)
    lr_scale: PositiveFloat = 0.1
    period: PositiveInt | None = None
    passes: int = Field(default=1, ge=1, le=100)
    composition: Literal["auto", "published", "cautious"] = "auto"

    def due_since(self, round_: int) -> int | None:
        """The latest designated round up to `round_`; None if labels are not to move yet."""
        if round_ < self.round or self.quantile == 0:
            return None
        return round_ - (round_ - self.round) % self.period if self.period else self.round


class Groups(Section):
    head: Names = ()
    medium: Names = ()
    tail: Names = ()


class Evaluate(Section):
    every: PositiveInt = 1
    groups: Groups | None = None


class Policy(Section):
    deadline: float = Field(default=1800.0, gt=0, le=7 * 86_400)
    quorum: float = Field(default=0.5, gt=0, le=1)
    retries: int = Field(default=3, ge=0, le=1000)
    join_wait: float = Field(default=120.0, ge=0, le=7 * 86_400)


class Checkpoints(Section):
    keep: int = Field(default=3, ge=2, le=1000)


class Config(Section):
    seed: NonNegativeInt = 0
    engine: Literal["auto", "plain", "batched"] = "auto"
    device: Device = "cpu"
    task: Literal["classification", "label-distribution"] = "classification"
    data: Data = Field(default_factory=Data)
    partition: Partition = Partition()
    model: Model = Model()
    strategy: StrategyChoice = StrategyChoice()
    train: Train = Train()
    relabel: Relabel | None = None
    evaluate: Evaluate = Evaluate()
    policy: Policy = Policy()
    checkpoints: Checkpoints = Checkpoints()
    faults: Faults | None = None
    start_from: AbsolutePath | None = None
    tensorboard: bool = False
    workers: Annotated[int, Field(ge=1, le=1024)] | None = None
    threads: Annotated[int, Field(ge=1, le=1024)] | None = None

    @field_validator("model", "strategy", mode="before")
    @classmethod
    def _a_name_alone_will_do(cls, value: object) -> object:
        return {"name": value} if isinstance(value, str) else value

    @field_validator(
        "partition",
        "model",
        "strategy",
        "train",
        "evaluate",
        "policy",
        "checkpoints",
        mode="before",
    )
    @classmethod
    def _an_empty_section_has_its_defaults(cls, value: object) -> object:
        return {} if value is None else value

    @model_validator(mode="after")
    def _relabeling_can_happen(self) -> Self:
        if self.relabel and self.task != "classification":
            raise ValueError(
                "relabel: FedReLa moves class labels, and the task is label-distribution. "
                "Remove the key, or set relabel=null."
            )
        if self.relabel and self.relabel.round > self.train.rounds:
            raise ValueError(
                f"relabel.round: {self.relabel.round} is past the end of the run. The nearest "
                f"valid round is {self.train.rounds} (train.rounds). Lower it, raise "
                "train.rounds, or set relabel=null."
            )
        return self

    @model_validator(mode="after")
    def _cached_features_are_not_augmented(self) -> Self:
        if self.model.frozen and self.data.augment:
            raise ValueError(
                "data.augment: a frozen backbone sees each image once. Set one of the two to false."
            )
        return self

    def changed(self, values: dict[str, object]) -> Self:
        """A copy with these dotted keys set."""
        tree = self.model_dump(mode="json")
        for key, value in values.items():
            set_key(tree, key, value)
        return self.parse(tree)


def set_key(tree: dict[str, Any], key: str, value: object) -> None:
    *sections, last = key.split(".")
    for section in sections:
        inner = tree.get(section)
        if not isinstance(inner, dict):
            tree[section] = {"name": inner} if isinstance(inner, str) else {}
        tree = tree[section]
    tree[last] = value
