"""Check a result against its prior, the data and any known source.

One fault fails several checks: a wrong peak leaves a residual, loses SNR and fits worse than the truth. So the
evidence is weighed together, and all those warnings name the same likeliest cause.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mpirift.data.residual import SIMULATORS_DIFFER, allowed_residual
from mpirift.diagnosis import railing
from mpirift.diagnosis.best_fit import BestFit
from mpirift.diagnosis.calibration import check_calibration
from mpirift.diagnosis.known_sources import KnownSources, is_at_other_frequency, known_source
from mpirift.diagnosis.surrogate_check import check_surrogate
from mpirift.diagnosis.warning import RunWarning, fault_warning
from mpirift.inputs.precession import USUAL_MODEL
from mpirift.inputs.suited_band import band_losses
from mpirift.numerics.arrays import Real
from mpirift.parameters.parameter import Parameter, Role, Source, declared
from mpirift.parameters.prior import Prior

#: The effective samples that contours and checks of the posterior's shape need.
FEWEST_SAMPLES = 50
#: Noise alone fails a check less often than this.
_FALSE_ALARM = 1e-6
#: The fall in ln L over six parameters that noise exceeds that rarely, and the one that bounds their 90% region.
_FALLS = (19.1, 5.3)
#: The same over eleven: with precession the inclination and four more components of spin are held at the truth's.
_PRECESSING_FALLS = (24.4, 8.6)
#: How far the truth's ln L may lie above that of a best fit on the same peak.
_RISE = 3.0
_WEAKEST_LN_BAYES_FACTOR = 5.0
_NO_DATA = "This needs the data."


class _Outcome(NamedTuple):
    """What one check measured, or else why it was not `made`, and its warnings."""

    finding: str
    warnings: tuple[RunWarning, ...] = ()
    made: bool = True


_RINGDOWN = _Outcome(
    "The band holds little more than the ringdown.",
    (
        RunWarning(
            kind="ringdown",
            key="[data] f_min",
            serious=False,
            message="The signal has so few cycles in the band that the integral over time and orientation can err by "
            "a few tenths in ln L, and so can the evidence; lower [data] f_min if the data allow it.",
        ),
    ),
)


class _Cause(NamedTuple):
    key: str
    text: str
    #: The parameter whose true value the prior excludes, if that is the cause.
    excluded: str = ""


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """A result, finished or not. Without a `fit`, the checks that need the data are not made."""

    summary: Mapping[str, Any]
    posterior: Mapping[str, Real]
    prior: Prior
    #: The model's parameters, with its limits.
    parameters: Mapping[str, Parameter]
    fit: BestFit | None
    #: The parameters whose bounds the user did not choose.
    defaults: Collection[str] = ()

    def entries(self) -> dict[str, Any]:
        """Make the checks, and return `warnings` and `checks` of summary.json."""
        outcomes = {"railing": self._railing(), "snr": self._snr(), "residual": self._residual()}
        if self.summary.get("truth"):
            outcomes["truth"] = self._against_truth()
        if self.fit is not None and self.fit.likelihood.target.marginaliser.time_slice < np.inf:
            outcomes["ringdown"] = _RINGDOWN
        if self.fit is not None and self._is_sampled:
            outcomes["calibration"] = _Outcome(*check_calibration(self.fit.problem.model, self.posterior))
        if self.fit is not None and (losses := self._band_warnings(self.fit)):
            outcomes["band"] = _Outcome("", losses)
        if self.summary.get("surrogate"):
            outcomes["surrogate"] = _Outcome(*check_surrogate(self.summary["surrogate"]))
        warnings = [fault_warning(fault) for fault in self.summary.get("faults", ())]
        return {
            "warnings": warnings + [warning for outcome in outcomes.values() for warning in outcome.warnings],
            "checks": {kind: {"made": outcome.made, "finding": outcome.finding} for kind, outcome in outcomes.items()},
        }

    # The evidence.

    @property
    def _is_sampled(self) -> bool:
        return self.summary.get("effective_samples", 0) >= FEWEST_SAMPLES

    @cached_property
    def _known(self) -> KnownSources | None:
        return None if self.fit is None else KnownSources.of(self.fit.problem, self.fit.lisa_time)

    @property
    def _truth(self) -> Source | None:
        """The known source that the best fit stands for."""
        return None if self._known and self._known.matched is None else self.summary.get("truth")

    @cached_property
    def _whole_truth(self) -> Source:
        """The same with all that its signal needs, of which the summary has only what compares with the samples."""
        assert self.fit is not None and self._known is not None and self._known.matched is not None
        return known_source(self.fit.problem, self._known.matched)

    @cached_property
    def _neighbours(self) -> list[str]:
        """The other known sources that merge within the segment, and have not been subtracted."""
        if self.fit is None or self._known is None or self.fit.neighbours_subtracted:
            return []
        return self._known.others_within(
            self.fit.spectrum.observation.start_time, self.fit.spectrum.observation.end_time
        )

    @cached_property
    def _contacts(self) -> list[railing.Contact]:
        return list(railing.contacts(self.posterior, self.prior, self.parameters)) if self._is_sampled else []

    @cached_property
    def _excluded(self) -> list[str]:
        return railing.excluded(self.prior, self._truth or {})

    @property
    def _largest_fall(self) -> float:
        in_noise, without_noise = _PRECESSING_FALLS if self.prior.is_precessing else _FALLS
        limit = without_noise if self.summary["residual"]["noise_free"] else in_noise
        return limit + (SIMULATORS_DIFFER * self.summary["snr"]) ** 2 / 2

    @cached_property
    def _fall(self) -> float | None:
        """The best fit's ln L less that at the true masses, spins and sky."""
        if self.fit is None or self._truth is None:
            return None
        # Relative binning holds only near the fiducial waveform, so a failure must be confirmed by the slow form.
        for exact in (False, True):
            if (at_truth := self.fit.best_ln_likelihood_at(self._whole_truth, exact)) is None:
                return None
            if -_RISE <= (fall := self.summary["max_log_likelihood"] - at_truth) <= self._largest_fall:
                break
        return fall

    @property
    def _agrees_with_truth(self) -> bool:
        return self._fall is not None and -_RISE <= self._fall <= self._largest_fall

    @cached_property
    def _excess_snr(self) -> float:
        """The SNR that the best fit leaves about the merger, or zero if that is not significant."""
        if self.fit is None:
            return 0.0
        excess, snr = self.fit.excess(self.summary["residual"]["bands"]), self.summary["snr"]
        if self.fit.spectrum.noisy:
            return excess.snr * (excess.chance < _FALSE_ALARM and excess.snr > SIMULATORS_DIFFER * snr)
        return excess.snr * (excess.snr > allowed_residual(snr))

    @property
    def _psd_messages(self) -> list[str]:
        return [message for message in self.summary["residual"]["messages"] if message.startswith("The PSD")]

    def _bound(self, name: str) -> tuple[str, str]:
        """Return the setting that bounds a parameter, and how to move it."""
        return railing.widening(name, self.prior, self.parameters, (self._truth or {}).get(name))

    @cached_property
    def _cause(self) -> _Cause:
        """The likeliest reason why the best fit does not describe the data or the truth."""
        # The truth's ln L is maximised within the bounds of distance and time, and knows of no others.
        fits_badly = self._fall is not None and self._fall > self._largest_fall
        for name in self._excluded:
            if not fits_badly or declared(name).role is Role.EXTRINSIC:
                key, remedy = self._bound(name)
                return _Cause(key, f"the prior excludes the true {name}; {remedy}", name)
        if self._fall is not None and self._fall < -_RISE:
            return _Cause("[start]", "the run is on a wrong peak, since the truth fits better; move [start] nearer")
        if self._psd_messages and not self._excess_snr:
            return _Cause("[noise] psd", "the PSD does not fit; check [noise] psd")
        if self._known and self._neighbours:
            return _Cause(
                "[search] sources",
                f"the data also hold {self._known.named(self._neighbours)}; fit them all with [search] sources = all",
            )
        if self._truth is None and (cuts := [item for item in self._contacts if item.remedy and not item.fills]):
            return _Cause(cuts[0].key, f"a bound keeps {cuts[0].name} from the peak; {cuts[0].remedy}")
        if self.fit and self.fit.spectrum.noisy and self.summary["residual"]["messages"] and not self._excess_snr:
            return _Cause(
                "[data] gaps",
                "the data hold a glitch or another signal, away from the merger; "
                "cut it out with [data] gaps, or set [search] sources = all",
            )
        others = "a glitch or another signal" if self._fall is not None else "a wrong peak, a glitch or another signal"
        if not self.prior.is_precessing and (chi_p := (self._truth or {}).get("chi_p")):
            return _Cause(
                "[waveform] model",
                f"the source precesses, with chi_p = {chi_p:.2g}, and the model's spins are aligned; "
                f"try [waveform] model = {USUAL_MODEL.name}",
            )
        if self.prior.is_precessing:
            first = "" if self.prior.tilted_spins else "free the spins in [prior], "
        else:
            first = f"if the spins may be tilted, try [waveform] model = {USUAL_MODEL.name}, or else "
        return _Cause(
            "[waveform] model",
            f"the model does not describe the signal; {first}try another [waveform] model or more modes, and check "
            f"[data] orbits and tdi. Otherwise look for {others}",
        )

    def _misfit(self, kind: str, symptom: str, serious: bool = True) -> RunWarning:
        message = f"{symptom} Most likely {self._cause.text}."
        return RunWarning(kind=kind, key=self._cause.key, serious=serious, message=message)

    def _is_chosen(self, name: str, key: str) -> bool:
        """Whether `key` is a bound that the user chose for this parameter."""
        return key.startswith("[prior]") and name not in self.defaults

    # The checks.

    def _railing(self) -> _Outcome:
        cuts, warnings = {contact.name: contact for contact in self._contacts if contact.remedy}, []
        for name in dict.fromkeys((*cuts, *self._excluded)):
            sentences = [cuts[name].sentence] if name in cuts else []
            key, remedy = (cuts[name].key, "") if name in cuts else self._bound(name)
            if name in self._excluded:
                true_value = self.summary["truth"][name]
                sentences.append(f"The true {name}, {true_value:.10g}, is outside the prior{remedy and '; '}{remedy}.")
            # The model's limit does no harm to a source that is known to lie within it.
            is_within_model = key == "[waveform] model" and self._truth is not None and name not in self._excluded
            # Nor does the model's usual range of a parameter that the data do not measure.
            is_unmeasured = name in self.parameters and name in cuts and cuts[name].fills and name not in self._excluded
            serious = not (is_within_model or (is_unmeasured and name != "chirp_mass") or self._is_chosen(name, key))
            warnings.append(RunWarning(kind="railing", key=key, serious=serious, message=" ".join(sentences)))
        if warnings:
            return _Outcome("", tuple(warnings))
        if not self._is_sampled:
            return _Outcome("There are too few samples.", made=False)
        if reached := ", ".join(f"{contact.name} = {contact.bound:.6g}" for contact in self._contacts):
            return _Outcome(f"The posterior reaches {reached}, as the physics allows, and no other bound.")
        return _Outcome("The posterior is clear of the prior's bounds and of the time window's ends.")

    def _band_warnings(self, fit: BestFit) -> tuple[RunWarning, ...]:
        losses = band_losses(fit.problem.observation, fit.problem.model, fit.source)
        return tuple(RunWarning(kind="band", key=key, serious=False, message=sentence) for key, sentence in losses)

    def _snr(self) -> _Outcome:
        recovered, ln_bayes_factor = self.summary["snr"], self.summary.get("log_bayes_factor", np.inf)
        finding = f"The best fit has SNR {recovered:.1f}"
        if self._is_sampled and ln_bayes_factor < _WEAKEST_LN_BAYES_FACTOR:
            message = (
                f"{finding}, and ln of the Bayes factor is only {ln_bayes_factor:.1f}: this may be noise. "
                "Check the masses and lisa_time in [start]."
            )
            return _Outcome("", (RunWarning(kind="snr", key="[start]", serious=True, message=message),))
        if self._truth is None:
            return _Outcome(f"{finding}. The expected one needs a known source, as in [truth].", made=False)
        if self.fit is None or (expected := self.fit.expected_snr(self._whole_truth)) is None:
            needs = "The expected one needs the data, and a model that can make the truth."
            return _Outcome(f"{finding}. {needs}", made=False)
        finding += f", and the truth {expected:.1f}."
        # Noise moves the SNR by one, and each of the other ten parameters adds one to its square.
        centre, scatter = (np.sqrt(expected**2 + 10), 5.0) if self.fit.spectrum.noisy else (expected, 0.3)
        if abs(recovered - centre) <= scatter + SIMULATORS_DIFFER * expected:
            return _Outcome(finding)
        return _Outcome("", (self._misfit("snr", finding),))

    def _residual(self) -> _Outcome:
        if (residual := self.summary.get("residual")) is None:
            return _Outcome(_NO_DATA, made=False)
        symptoms = [message for message in residual["messages"] if message not in self._psd_messages][:1]
        if residual["noise_free"]:
            finding = f"The data are noise-free, and the best fit leaves an SNR of {residual['residual_snr']:.3g}"
        else:
            variances = (f"{value:.2f} in {name}" for name, value in residual["variance"].items())
            finding = f"The whitened variance is {', '.join(variances)}"
        if self._excess_snr:
            symptoms = [f"About the merger the best fit leaves an excess of SNR {self._excess_snr:.0f}."]
        elif self.fit is not None:
            finding += ", with no excess about the merger"
        # What lies away from the merger does no harm to a fit that agrees with the truth, if other sources explain it.
        has_others = self._known is not None and len(self._known.times) > 1
        if has_others and self._agrees_with_truth and not self._excess_snr and symptoms:
            finding, symptoms = f"{finding}. The data hold other known sources", []
        warnings = [self._misfit("residual", symptom) for symptom in symptoms]
        if self._psd_messages:
            message = " ".join(self._psd_messages)
            warnings.append(RunWarning(kind="residual", key="[noise] psd", serious=True, message=message))
        return _Outcome(f"{finding}.", tuple(warnings))

    def _against_truth(self) -> _Outcome:
        if self.fit is None or self._known is None:
            return _Outcome(_NO_DATA, made=False)
        warnings = tuple(self._known.unmatched(self.fit.neighbours_subtracted))
        if self._truth is None:
            return _Outcome("", warnings)
        if is_at_other_frequency(self._truth, self.prior):
            message = (
                f"The true spins and orientation hold at {self._truth['reference_frequency']:g} Hz, and the samples' "
                f"at {self.prior.fixed['reference_frequency']:g} Hz, so they are not compared. The model itself "
                "changes a little with that frequency; give the truth's as [waveform] reference_frequency."
            )
            key = "[waveform] reference_frequency"
            warnings += (RunWarning(kind="truth", key=key, serious=False, message=message),)
        if (fall := self._fall) is None:
            return _Outcome("The model cannot make a waveform at the truth.", warnings, made=bool(warnings))
        finding = (
            f"At the true masses, spins and sky, ln L is {abs(fall):.1f} {'below' if fall >= 0 else 'above'} "
            f"the best fit's (limit {self._largest_fall if fall >= 0 else _RISE:.1f})."
        )
        if self._agrees_with_truth:
            return _Outcome(finding, warnings)
        # A prior that excludes the truth is meant to give another answer.
        is_meant = bool(self._cause.excluded) and self._is_chosen(self._cause.excluded, self._cause.key)
        return _Outcome("", (*warnings, self._misfit("truth", finding, serious=not is_meant)))
