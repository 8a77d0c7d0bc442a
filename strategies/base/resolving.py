"""Filling in the defaults that depend on the task, the method and the data."""

from strategies.base.registry import DEFAULTS, find_method
from tailflower_core.config.settings import Config
from tailflower_core.data.schema import Schema
from tailflower_core.errors import InputError


def resolve_strategy(config: Config) -> Config:
    """Check the strategy and its settings. This needs no data, so mistakes show at once."""
    name = config.strategy.name or DEFAULTS[config.task]
    method = find_method(name)
    if method.task != config.task:
        raise InputError(
            f"strategy.name: {name} is for {method.task}, and the task is {config.task}. "
            f"Use {DEFAULTS[config.task]}, or change task."
        )
    settings = method.Settings.parse(config.strategy.settings, prefix="strategy.")
    return config.changed(
        {
            "strategy": {"name": name, **settings.model_dump(mode="json")},
            "train.lr": config.train.lr or method.default_lr,
        }
    )


def resolve(config: Config, schema: Schema) -> Config:
    images = len(schema.input_shape) == 3
    if config.data.augment and not images:
        raise InputError("data.augment: crops and flips need images. Set it to false.")
    if len(schema.classes) < 2:
        raise InputError(
            f"data: there is only the class {', '.join(schema.classes)}. Give data with two or "
            "more, or list them in data.classes."
        )
    config = resolve_strategy(config)
    default = "cnn" if images else find_method(str(config.strategy.name)).default_model
    pretrained = config.model.timm_name is not None and config.model.pretrained is not False
    return config.changed(
        {"model.name": config.model.name or default, "model.pretrained": pretrained}
    )
