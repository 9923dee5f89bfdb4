"""Finds the model that the settings describe."""

from dataclasses import replace

from traceutil.flops.architecture import Architecture
from traceutil.flops.dimensions import from_dimensions, has_dimensions
from traceutil.settings import Settings


def find_architecture(settings: Settings) -> Architecture | None:
    if not has_dimensions(settings):
        return None
    model = from_dimensions(settings)
    model.check()
    return model


def with_model_defaults(settings: Settings) -> Settings:
    """Fills in what the model's source says about the run, where the user has not."""
    model = find_architecture(settings)
    return replace(settings, seq_len=settings.seq_len or (model and model.fixed_seq_len) or None)
