"""Choose what a configuration asks for: one source from a start, a search, or a campaign."""

from mpirift import run as single
from mpirift.config import Config
from mpirift.runtime.pool import Pool


def run(config: Config, pool: Pool) -> bool:
    """Run or resume it, and return whether everything has converged."""
    if config.campaign is not None:
        from mpirift.campaign.conduct import run_campaign

        return run_campaign(config, pool)
    return single.run(config, pool)


def check(config: Config, n_ranks: int) -> str:
    """Validate the settings, and describe what a run would do."""
    return single.check(config, n_ranks)
