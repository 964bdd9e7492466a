"""The content of a checkpoint, name by name, in the present format.

The names here are the format, and the classes' fields may be renamed freely. To change a name or its meaning in a
released format, raise `CHECKPOINT_FORMAT` and add a step to `migration.py`.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from mpirift.campaign.injection_record import InjectionRecord
from mpirift.checkpoints.migration import upgraded
from mpirift.data.glitch import Glitch
from mpirift.inference.analysis_state import AnalysisState
from mpirift.inference.audit import Audit
from mpirift.inference.global_search import SearchProgress
from mpirift.inference.prepared_likelihood import Recipe
from mpirift.inference.seed import Seed
from mpirift.inference.surrogate_state import Batch, SurrogateState, SurrogateVerdict
from mpirift.inference.surroundings import FittedSource, Surroundings
from mpirift.likelihood.segment import Segment
from mpirift.lisa.mixing import Mixing
from mpirift.lisa.noise import NoiseModel, TabulatedPsd
from mpirift.lisa.noise_matrix import DiagonalNoise
from mpirift.runtime.checkpoint import Checkpoint, Tree
from mpirift.sampling.anchors import Anchors
from mpirift.sampling.clustered_proposal import ClusteredProposal
from mpirift.sampling.density_network import DensityNetwork
from mpirift.sampling.grid import Grid
from mpirift.sampling.mixture import Mixture
from mpirift.sampling.network_proposal import NetworkProposal
from mpirift.sampling.proposal import Proposal
from mpirift.sampling.sampler import History, Iteration
from mpirift.sampling.transport_map import TransportMap
from mpirift.search.search_state import Candidate, SearchState
from mpirift.waveforms.encoding import Encoding
from mpirift.waveforms.interface import Reach


class _Layout(NamedTuple):
    """How one class is stored: the name of each argument of `make`, in order, and the attribute that it is read from.

    An attribute that is not a plain value comes with its own layout, and a list of such with that in a list.
    """

    make: Callable[..., Any]
    entries: dict[str, Any]
    #: The entries that older checkpoints of the same format lack. `make` has defaults for them.
    optional: tuple[str, ...] = ()

    def tree(self, value: Any) -> Tree:
        """Return nested dicts of arrays and scalars."""
        tree = {}
        for name, entry in self.entries.items():
            attribute, layout = entry if isinstance(entry, tuple) else (entry, None)
            item = getattr(value, attribute)
            if isinstance(layout, list):
                tree[name] = {str(index): layout[0].tree(element) for index, element in enumerate(item)}
            else:
                tree[name] = item if layout is None or item is None else layout.tree(item)
        return tree

    def read(self, tree: Tree) -> Any:
        """Invert `tree`."""
        arguments = {}
        for name, entry in self.entries.items():
            if name in self.optional and name not in tree:
                continue
            attribute, layout = entry if isinstance(entry, tuple) else (entry, None)
            if isinstance(layout, list):
                arguments[attribute] = [layout[0].read(element) for element in tree[name].values()]
            else:
                arguments[attribute] = tree[name] if layout is None or tree[name] is None else layout.read(tree[name])
        return self.make(**arguments)


class _Either(NamedTuple):
    """A value of one of several classes, which their entries tell apart."""

    layouts: tuple[_Layout, ...]

    def tree(self, value: Any) -> Tree:
        """As in `_Layout`."""
        return next(layout for layout in self.layouts if layout.make is type(value)).tree(value)

    def read(self, tree: Tree) -> Any:
        """Invert `tree`."""
        return next(layout for layout in self.layouts if layout.entries.keys() <= tree.keys()).read(tree)


def _layout(make: Callable[..., Any], same: str = "", **entries: Any) -> _Layout:
    """`same` lists the stored names that are also those of their attributes."""
    return _Layout(make, {name: name for name in same.split()} | entries)


def _history(names: list[str], **others: Any) -> History:
    return History(tuple(names), **others)


def _analysis(bounds: dict[str, list[float]], **others: Any) -> AnalysisState:
    return AnalysisState(bounds={name: (low, high) for name, (low, high) in bounds.items()}, **others)


_MIXTURE = _layout(
    Mixture,
    weights="weight_k",
    means="mean_kd",
    covariances="covariance_kdd",
    periods="period_d",
    least_shares="floor_k",
    anchored="anchored_k",
)
_ANCHORS = _layout(Anchors, places="place_ad", periods="period_d", signs="sign_ad")
_TRANSPORT = _layout(
    TransportMap,
    "degree",
    origin="origin_d",
    scales="scale_d",
    anchors=("anchors", _ANCHORS),
    offset_means="offset_mean_ad",
    offset_scales="offset_scale_ad",
    coefficients="coefficient_dj",
    widths="width_d",
    trends="trend_j",
)
_PROPOSAL = _layout(
    Proposal,
    fast=("fast", _MIXTURE),
    transport=("transport", _TRANSPORT),
    slow=("slow", _MIXTURE),
    defensive=("defensive", _MIXTURE),
)
_NETWORK_PROPOSAL = _layout(
    NetworkProposal,
    anchors=("anchors", _ANCHORS),
    weights="weight_a",
    cores="core_b",
    centres="centre_ad",
    signs="sign_ad",
    axes="axes_dd",
    networks=(
        "networks",
        [_layout(DensityNetwork, first="first_ih", second="second_hh", last="last_io", ln_scales="ln_scale_a")],
    ),
)
#: Points have the columns that `coordinates` names, and values are records with named fields.
_GRID = _layout(
    Grid, points="point_nsd", seeds="seed_ns", ln_measures="ln_measure_ns", outputs="value_ns", done="done_n"
)
_ITERATION = _layout(
    Iteration,
    "first_kept effective_samples jsd dominance points efficiency fit_error max_log_likelihood failed_waveforms",
)
_HISTORY = _layout(
    _history,
    "first_fitted first_valid",
    coordinates="names",
    proposal=(
        "proposal",
        _layout(
            ClusteredProposal,
            clusters=("parts", [_Either((_PROPOSAL, _NETWORK_PROPOSAL))]),
            weights="weight_k",
            scouts=("scouts", [_PROPOSAL]),
        ),
    ),
    grids=("grids", [_GRID]),
    iterations=("iterations", [_ITERATION]),
)
_RECIPE = _layout(
    Recipe,
    "best_fit ln_likelihood refinement epoch corrected",
    segment=("segment", _layout(Segment, "t_first t_last epoch f_min f_max")),
    precision="precision_dd",
    best_point="best_d",
    fiducial_point="fiducial_d",
)
_REACH = _layout(Reach, "f_min duration", least=("least", _layout(Reach, "f_min duration")))
_BATCH = _layout(
    Batch,
    points="point_nd",
    twins="twin_nd",
    whole_points="whole_nd",
    inclinations="iota_n",
    kinds="kind_n",
    depths="depth_n",
    shares="share_n",
    done="done_n",
    carriers="carrier_nj",
    remainders="remainder_nmk",
    errors="error_ne",
    twin_errors="twin_error_ne",
)
_SURROGATE_AUDIT = _layout(
    SurrogateVerdict,
    "iteration calls fitted_batches residual_snr residual_ln_l jitter_snr jitter_ln_l error_snr error_ln_l excess "
    "vouched",
)
_ENCODING = _layout(
    Encoding,
    "half_m f_ring unit cutoff first fit_start step",
    weights="weight_mk",
    ell="ell_m",
    azimuths="azimuth_m",
    advances="advance_mg",
)
_SURROGATE = _layout(
    SurrogateState,
    "n_climbing_calls n_fitted nugget fallback first_direct",
    encoding=("encoding", _ENCODING._replace(optional=("ell", "azimuths", "advances"))),
    reach=("reach", _REACH),
    batches=("batches", [_BATCH]),
    windings="winding_dd",
    lengths="length_d",
    audits=("audits", [_SURROGATE_AUDIT]),
)
_FITTED = _layout(FittedSource, "source snr is_listed", steps="step_np")
_SURROUNDINGS = _layout(
    Surroundings,
    glitches=(
        "glitches",
        [_layout(Glitch, "time snr t_first t_last", shapes="shape_nd", amplitudes="amplitude_nc")],
    ),
    neighbours=("neighbours", [_FITTED]),
    own=("own", _FITTED),
    noise=(
        "noise",
        _layout(
            DiagonalNoise,
            psd=(
                "psd",
                _layout(
                    TabulatedPsd,
                    "identity",
                    reference=("reference", _layout(NoiseModel, "name confusion_years tdi")),
                    frequencies="f_k",
                    ratios="ratio_ck",
                ),
            ),
            mixing=("mixing", _layout(Mixing, frequencies="f_k", coefficients="coefficient_jk")),
        ),
    ),
)
_ANALYSIS = _layout(
    _analysis,
    "bounds n_waveforms n_guide_waveforms seconds",
    clusters=("recipes", [_RECIPE]),
    sampler=("history", _HISTORY),
    audits=("audits", [_layout(Audit, "error iteration refinement")]),
    surrogate=("surrogate", _SURROGATE),
    surroundings=("surroundings", _SURROUNDINGS),
)._replace(optional=("surroundings",))
_SEED = _layout(Seed, "lisa_time ln_likelihood sky", point="intrinsic_d", covariance="covariance_dd")
_CANDIDATE = _layout(Candidate, "verdict lisa_time snr t_first t_last source n_refits settled")
_INJECTION = _layout(
    InjectionRecord,
    "index failure seconds ranks snr effective_samples iterations likelihood_evaluations truth quantiles measures",
    sample_quantiles="stand_in_sp",
)


def kind_of(checkpoint: Checkpoint) -> str:
    """Return what wrote a checkpoint: an "analysis", its "global search", a "search" or a "campaign"."""
    return next(iter(upgraded(checkpoint)))


def analysis_tree(state: AnalysisState) -> Tree:
    """Return the content of an analysis's checkpoint."""
    return {"analysis": _ANALYSIS.tree(state)}


def read_analysis(checkpoint: Checkpoint) -> AnalysisState:
    """Invert `analysis_tree`, for a checkpoint of any format."""
    return _ANALYSIS.read(upgraded(checkpoint)["analysis"])


def progress_tree(progress: SearchProgress) -> Tree:
    """Return the content of an analysis's checkpoint before it has found its peaks."""
    stages = {
        name: {str(i): _SEED.tree(seed) for i, seed in enumerate(seeds)} for name, seeds in progress.stages.items()
    }
    tree = {"stages": stages, "n_waveforms": progress.n_waveforms, "surrogate": _SURROGATE.tree(progress.surrogate)}
    return {
        "global search": tree | {"surroundings": progress.surroundings and _SURROUNDINGS.tree(progress.surroundings)}
    }


def read_progress(checkpoint: Checkpoint | None) -> SearchProgress:
    """Invert `progress_tree`, for a checkpoint or for none."""
    if checkpoint is None:
        return SearchProgress()
    tree = upgraded(checkpoint)["global search"]
    stages = {name: list(map(_SEED.read, seeds.values())) for name, seeds in tree["stages"].items()}
    surroundings = _SURROUNDINGS.read(tree["surroundings"]) if tree.get("surroundings") else None
    return SearchProgress(stages, tree["n_waveforms"], _SURROGATE.read(tree["surrogate"]), surroundings)


def search_tree(state: SearchState) -> Tree:
    """Return the content of a search's checkpoint. A row of `triggers` begins with the number of its block."""
    rows = [np.column_stack([np.full(len(found), block), found]) for block, found in state.triggers.items()]
    search = {
        "scanned": np.array(sorted(state.triggers), int),
        "triggers": np.vstack([np.zeros((0, 5)), *rows]),
        "stale": np.array(sorted(state.stale), int),
        "sifted": state.sifted,
        "n_rounds": state.n_rounds,
        "candidates": {str(index): _CANDIDATE.tree(item) for index, item in enumerate(state.candidates)},
    }
    return {"search": search}


def read_search(checkpoint: Checkpoint | None) -> SearchState:
    """Invert `search_tree`, for a checkpoint of any format, or for none."""
    if checkpoint is None:
        return SearchState()
    tree = upgraded(checkpoint)["search"]
    block_n, trigger_nd = tree["triggers"][:, 0], tree["triggers"][:, 1:]
    return SearchState(
        triggers={block: trigger_nd[block_n == block] for block in tree["scanned"].tolist()},
        stale=set(tree["stale"].tolist()),
        candidates=[_CANDIDATE.read(item) for item in tree["candidates"].values()],
        sifted=tree["sifted"],
        n_rounds=tree["n_rounds"],
    )


def campaign_tree(records: Mapping[int, InjectionRecord]) -> Tree:
    """Return the content of a campaign's checkpoint."""
    return {"campaign": {str(index): _INJECTION.tree(records[index]) for index in sorted(records)}}


def read_campaign(checkpoint: Checkpoint | None) -> dict[int, InjectionRecord]:
    """Invert `campaign_tree`, for a checkpoint of any format, or for none."""
    tree = {} if checkpoint is None else upgraded(checkpoint)["campaign"]
    return {int(index): _INJECTION.read(item) for index, item in tree.items()}
