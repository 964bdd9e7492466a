"""A normalised density in many coordinates, fitted to the values of a posterior at points, and not to their weights.

Each coordinate, given the earlier ones and a label, is a mixture of a few Gaussians. One masked neural network gives
all their weights, means and widths at once (MADE). Every evaluated point tells the
fit something, however light it is, so a few thousand will do where a fit to weights needs as many effective samples.

Axis a runs over the labels, c over the Gaussians, and h over hidden units. Coordinates should have about unit variance.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from mpirift.numerics.arrays import Boolean, Integer, Real

_N_COMPONENTS, _UNITS_PER_COORDINATE = 3, 8
#: The products of this many leading coordinates are inputs too, so that a parabolic ridge is a linear fit.
_N_MULTIPLIED = 5
#: The range of ln(width), and how much wider all Gaussians are in a puffed draw.
_LN_WIDTHS, _PUFF_WIDTH = (-4.5, 1.5), 1.5
#: Adam's batch, its first rate, and how many times as fast the scales move, and what tells the labels apart.
_BATCH, _RATE, _SCALE_RATE, _LABEL_RATE = 256, 8e-3, 10.0, 0.3
#: A misfit in ln(posterior / density) pulls no harder than these. Too low a density is the worse fault.
_PULLS = (-1.0, 3.0)
#: No point counts for more than this many typical ones.
_HEAVIEST = 4.0
#: The weights shrink by this times the rate at each step.
_DECAY = 0.1
#: Each point also pulls by this much for more density, which keeps that from leaking to where there are no points.
_ATTRACTION = 0.05


class _Masks(NamedTuple):
    """How fast each weight moves. Those are zero that would let a coordinate depend on itself or a later one."""

    first_ih: np.ndarray
    second_hh: np.ndarray
    #: From the inputs and the second layer, to the outputs.
    last_io: np.ndarray


@cache
def _masks(n_coordinates: int, n_labels: int) -> _Masks:
    # The rank of a value is the number of coordinates that it may depend on.
    products = np.tril_indices(min(_N_MULTIPLIED, n_coordinates))[0] + 1
    input_i = np.concatenate([np.zeros(1 + n_labels), np.arange(n_coordinates) + 1, products])
    hidden_h = np.repeat(np.arange(n_coordinates), _UNITS_PER_COORDINATE)
    output_o = np.tile(np.arange(n_coordinates), 3 * _N_COMPONENTS)
    pairs = (input_i, hidden_h), (hidden_h, hidden_h), (np.append(input_i, hidden_h), output_o)
    masks = _Masks(*((before[:, None] <= after).astype(np.float32) for before, after in pairs))
    for mask in masks[::2]:
        mask[1 : 1 + n_labels] *= _LABEL_RATE
    return masks


class _Pass(NamedTuple):
    """The network's values at some points: all that its last layer reads, the slopes of the two hidden layers, and
    the Gaussians by component, point and coordinate."""

    read_ni: np.ndarray
    first_nh: np.ndarray
    slopes: tuple[np.ndarray, np.ndarray]
    ln_share_cnd: np.ndarray
    mean_cnd: np.ndarray
    ln_width_cnd: np.ndarray


@dataclass(frozen=True, eq=False)
class DensityNetwork:
    """The three layers' weights, and ln of the factor that turns each label's density into the posterior."""

    first_ih: np.ndarray
    second_hh: np.ndarray
    last_io: np.ndarray
    ln_scale_a: Real

    @classmethod
    def standard(cls, n_coordinates: int, n_labels: int, rng: np.random.Generator) -> DensityNetwork:
        """Return one that is nearly a standard normal, whatever the label."""
        masks = _masks(n_coordinates, n_labels)
        first_ih, second_hh = (mask * rng.normal(size=mask.shape) / np.sqrt(mask.sum(0) + 1) for mask in masks[:2])
        first_ih[1 : 1 + n_labels] = first_ih[1 + n_labels + n_coordinates :] = 0.0
        last_io = np.zeros(masks.last_io.shape)
        last_io[0].reshape(3, _N_COMPONENTS, -1)[1] = np.linspace(-0.3, 0.3, _N_COMPONENTS)[:, None]
        first, second, last = (part.astype(np.float32) for part in (first_ih, second_hh, last_io))
        return cls(first, second, last, np.zeros(n_labels))

    @property
    def n_coordinates(self) -> int:
        """The number of coordinates."""
        return len(self.second_hh) // _UNITS_PER_COORDINATE

    def _inputs(self, point_nd: Real, label_n: Integer) -> np.ndarray:
        """Return a constant, the label, the coordinates, and their products, which level off far out."""
        point_nd, (rows, columns) = point_nd.clip(-30, 30), np.tril_indices(min(_N_MULTIPLIED, self.n_coordinates))
        near_nd = point_nd.clip(-5, 5)
        product_nj = (near_nd[:, rows] * near_nd[:, columns] - (rows == columns)) / 2
        label_na = np.eye(self.ln_scale_a.size)[label_n] / 2
        return np.hstack([np.ones((label_n.size, 1)), label_na, point_nd, product_nj], dtype=np.float32)

    def _pass(self, input_ni: np.ndarray) -> _Pass:
        first_nh, first_slope_nh = _activated(direct_nh := input_ni @ self.first_ih)
        second_nh, second_slope_nh = _activated(first_nh @ self.second_hh + direct_nh)
        read_ni = np.hstack([input_ni, second_nh])
        output_no = (read_ni @ self.last_io).reshape(len(read_ni), 3, _N_COMPONENTS, self.n_coordinates)
        logit_cnd, mean_cnd, ln_width_cnd = np.ascontiguousarray(output_no.transpose(1, 2, 0, 3))
        slopes = first_slope_nh, second_slope_nh
        return _Pass(
            read_ni, first_nh, slopes, logit_cnd - _ln_sum(logit_cnd), mean_cnd, ln_width_cnd.clip(*_LN_WIDTHS)
        )

    def ln_density(self, point_nd: Real, label_n: Integer, puff: float) -> Real:
        """Return ln of the density from which `draw` draws."""
        values = self._pass(self._inputs(point_nd, label_n))
        ln_plain_n, ln_puffed_n = (
            _ln_sum(_terms(values, point_nd, np.log(widening))[0]).sum(axis=1) for widening in (1, _PUFF_WIDTH)
        )
        return np.logaddexp(ln_plain_n + np.log1p(-puff), ln_puffed_n + np.log(puff))

    def draw(self, label_n: Integer, puff: float, rng: np.random.Generator) -> Real:
        """Return a point for each label, one coordinate after another. A share `puff` of them lie further out."""
        point_nd, rows = np.zeros((label_n.size, self.n_coordinates)), np.arange(label_n.size)
        widening_n = np.where(rng.random(rows.size) < puff, _PUFF_WIDTH, 1.0)
        for d in range(self.n_coordinates):
            values = self._pass(self._inputs(point_nd, label_n))
            own = (values.ln_share_cnd[..., d] + rng.gumbel(size=(_N_COMPONENTS, rows.size))).argmax(axis=0), rows, d
            offset_n = np.exp(values.ln_width_cnd[own]) * widening_n * rng.standard_normal(rows.size)
            point_nd[:, d] = values.mean_cnd[own] + offset_n
        return point_nd

    def fitted(
        self,
        point_nd: Real,
        label_n: Integer,
        ln_value_n: Real,
        ln_drawn_n: Real,
        n_steps: int,
        rng: np.random.Generator,
    ) -> DensityNetwork:
        """Return the fit to a posterior's values, at points that were drawn with some density. It starts from this.

        It is a robust regression, weighted to where either the posterior or the fit holds mass.
        """
        input_ni, n_labels = self._inputs(point_nd, label_n), self.ln_scale_a.size
        ln_own_n = _ln_sum(_terms(self._pass(input_ni), point_nd)[0]).sum(axis=1)
        ln_scale_a = _typical(ln_value_n - ln_own_n, ln_own_n - ln_drawn_n, label_n, n_labels)
        # The unit of density is that at which a typical point would have a weight of one.
        ln_weight_n = np.minimum(ln_own_n + ln_scale_a[label_n], ln_value_n) - ln_drawn_n
        top = np.quantile(ln_weight_n, 0.8, method="lower")
        ln_value_n = ln_value_n - top

        def pulls(rows: Integer, ln_fit_n: Real) -> tuple[Real, Real]:
            ln_count_n = np.logaddexp(ln_value_n[rows], ln_fit_n) - ln_drawn_n[rows]
            count_n = np.exp(np.minimum(ln_count_n, np.log(2 * _HEAVIEST)))
            return count_n * np.clip(ln_value_n[rows] - ln_fit_n, *_PULLS), _ATTRACTION * count_n

        return replace(self, ln_scale_a=ln_scale_a - top)._trained(input_ni, point_nd, label_n, pulls, n_steps, rng)

    def fitted_to_draws(self, point_nd: Real, n_steps: int, rng: np.random.Generator) -> DensityNetwork:
        """Return the fit, by maximum likelihood, to draws that hold for every label."""
        input_ni = self._inputs(point_nd, label_n := rng.integers(self.ln_scale_a.size, size=len(point_nd)))
        return self._trained(input_ni, point_nd, label_n, lambda *_: (np.zeros(_BATCH), np.ones(_BATCH)), n_steps, rng)

    def _trained(
        self,
        input_ni: np.ndarray,
        point_nd: Real,
        label_n: Integer,
        pulls: Callable[[Integer, Real], tuple[Real, Real]],
        n_steps: int,
        rng: np.random.Generator,
    ) -> DensityNetwork:
        """Take steps of Adam. `pulls` says how hard some rows pull on ln(fit), and on ln(density) alone."""
        parts: list[np.ndarray] = [
            part.copy() for part in (self.first_ih, self.second_hh, self.last_io, self.ln_scale_a)
        ]
        fit, masks = DensityNetwork(*parts), _masks(self.n_coordinates, self.ln_scale_a.size)
        rates: list[np.ndarray | float] = [*masks, _SCALE_RATE]
        means, squares = [0 * part for part in parts], [0 * part for part in parts]
        for step, rows in enumerate(rng.integers(label_n.size, size=(n_steps, _BATCH))):
            values = fit._pass(input_ni[rows])
            term_cnd, offset_cnd = _terms(values, point_nd[rows].astype(np.float32))
            ln_part_nd = _ln_sum(term_cnd)
            pull_n, attraction_n = pulls(rows, ln_part_nd.sum(axis=1) + fit.ln_scale_a[label_n[rows]])
            slopes = fit._slopes(values, np.exp(term_cnd - ln_part_nd), offset_cnd, pull_n + attraction_n)
            slopes.append(np.bincount(label_n[rows], pull_n, self.ln_scale_a.size))
            rate = _RATE * min((step + 1) / 20, 1) * (1 - step / n_steps)
            for part, slope, mask, mean, square in zip(parts, slopes, rates, means, squares, strict=True):
                mean += 0.1 * (slope - mean)
                square += (slope * slope - square) / min(step + 1, 200)
                part += rate * mask * mean / (square**0.5 + 1e-4)
            for part in parts[:3]:
                part *= 1 - rate * _DECAY
        return fit

    def _slopes(self, values: _Pass, own_cnd: np.ndarray, offset_cnd: np.ndarray, pull_n: Real) -> list[np.ndarray]:
        """Return the gradient in each layer of ln(density), summed over points with some weights: backpropagation.

        `own_cnd` is each Gaussian's share of the density at a point, and `offset_cnd` the point's distance in widths.
        """
        to_width_cnd = own_cnd * (offset_cnd**2 - 1)
        is_stuck_cnd = values.ln_width_cnd == np.where(to_width_cnd * pull_n[:, None] > 0, *_LN_WIDTHS[::-1])
        to_mean_cnd = own_cnd * offset_cnd * np.exp(-values.ln_width_cnd)
        outputs = np.array([own_cnd - np.exp(values.ln_share_cnd), to_mean_cnd, to_width_cnd * ~is_stuck_cnd])
        output_no = outputs.transpose(2, 0, 1, 3).reshape(pull_n.size, -1)
        # One point far out in a narrow Gaussian must not undo the fit.
        steepness_n = np.sqrt(np.einsum("no,no->n", output_no, output_no))
        output_no *= (pull_n / np.maximum(steepness_n / (3 * np.median(steepness_n)), 1)).astype(np.float32)[:, None]
        n_inputs = len(self.first_ih)
        second_nh = output_no @ self.last_io[n_inputs:].T * values.slopes[1]
        first_nh = second_nh @ self.second_hh.T * values.slopes[0] + second_nh
        return [values.read_ni[:, :n_inputs].T @ first_nh, values.first_nh.T @ second_nh, values.read_ni.T @ output_no]


def _activated(value_nh: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a smooth ramp through zero ("squareplus"), and its slope."""
    root_nh = np.sqrt(value_nh * value_nh + 1)
    return (value_nh + root_nh - 1) / 2, (1 + value_nh / root_nh) / 2


def _ln_sum(ln_cnd: np.ndarray) -> np.ndarray:
    top_nd = ln_cnd.max(axis=0)
    return top_nd + np.log(np.exp(ln_cnd - top_nd).sum(axis=0))


def _terms(values: _Pass, point_nd: np.ndarray, ln_widening: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """Return ln of each Gaussian's part of the conditional densities, and the points' offsets in its widths."""
    ln_width_cnd = values.ln_width_cnd + float(ln_widening)
    offset_cnd = (point_nd - values.mean_cnd) * np.exp(-ln_width_cnd)
    return values.ln_share_cnd - ln_width_cnd - offset_cnd**2 / 2 - float(np.log(2 * np.pi) / 2), offset_cnd


def _typical(misfit_n: Real, ln_weight_n: Real, label_n: Integer, n_labels: int) -> Real:
    """Return each label's weighted median misfit. It may rest on one stray point, so it cannot much exceed the rest."""
    weight_n = np.exp(np.minimum(ln_weight_n - np.quantile(ln_weight_n, 0.8), 0)) + 1e-30

    def median(own_n: Boolean) -> float:
        own_n = own_n & np.isfinite(misfit_n)
        return (
            np.quantile(misfit_n[own_n], 0.5, weights=weight_n[own_n], method="inverted_cdf")
            if own_n.any()
            else -np.inf
        )

    overall = median(label_n >= 0)
    return np.clip([median(label_n == a) for a in range(n_labels)], overall - 100, overall + 3)
