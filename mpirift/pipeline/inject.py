"""`mpirift inject`: write the simulated data to a file."""

import logging
from dataclasses import replace
from pathlib import Path

from mpirift.config import Config
from mpirift.data.simulate import FLOOR
from mpirift.inputs.data import acquire
from mpirift.inputs.noise import simulated_psd
from mpirift.inputs.problem import choose_model
from mpirift.inputs.suited_band import with_band
from mpirift.io.writer import write_series, written_identity

logger = logging.getLogger("mpirift")


def inject(config: Config) -> Path:
    """Write the configuration's data to `data.h5` in the run's folder, and return its path.

    A file that holds other data is never replaced.
    """
    if not config.injections and config.data.noise == "none":
        raise config.error("injection", "", "is missing; there is nothing to simulate")
    config = with_band(config, model := choose_model(config))
    path, data = config.run.output / "data.h5", acquire(config, model)
    if path.exists() and written_identity(path) != data.identity:
        raise config.error("run", "output", f"{path} holds other data; remove it, or choose another output")
    metadata = data.metadata
    if config.injections:
        metadata = replace(metadata, f_min=max(2 * FLOOR * config.data.f_min, metadata.f_min))
    if config.data.noise == "gaussian" or not data.noisy:
        metadata = replace(metadata, psd=simulated_psd(config, metadata, data.instrument, data.f_max))
    partial = path.with_suffix(".partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            write_series(partial, data.series, data.instrument, metadata, data.truths, data.identity)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise config.error("run", "output", f"cannot write {path}: {error.strerror or error}") from None
    logger.info("Wrote %s; name it as [data] file to analyse it", path)
    return path
