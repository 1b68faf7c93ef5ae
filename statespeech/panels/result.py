"""What `fit` returns for a panel."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from statespeech.fitting.result import Fit
from statespeech.model.model import Model
from statespeech.panels.likelihood import PanelLikelihood


@dataclass(frozen=True, eq=False, repr=False)
class PanelFit(Fit):
    """`model` is a typical subject's. A subject's estimates take the population's parameters as known."""

    subject_params: dict[str, np.ndarray]  # (subjects, ...): the random ones' posterior means, and the known ones
    subject_errors: dict[str, np.ndarray]  # the random ones' posterior standard deviations
    subject_log_likelihoods: np.ndarray  # (subjects,)
    integration: str  # the rule that integrated over the effects
    integration_error: float  # of `log_likelihood`: from the next finer rule, and from any particles

    def subject_model(self, number: int) -> Model:
        """`model` with the values of the subject whose series has this place in `y`."""
        return self.model.replace(params={name: values[number] for name, values in self.subject_params.items()})

    def to_dataframe(self) -> Any:
        """A row for each subject: its params, the `_std` of each random one, and its `log_likelihood`."""
        import pandas

        columns = []
        for name, values in self.subject_params.items():
            for index in np.ndindex(values.shape[1:]):
                label = name + (str(list(index)) if index else "")
                columns.append((label, values[:, *index]))
                if name in self.subject_errors:
                    columns.append((f"{label}_std", self.subject_errors[name][:, *index]))
        names, arrays = zip(*columns, ("log_likelihood", self.subject_log_likelihoods))
        return pandas.DataFrame(np.column_stack(arrays), columns=names).rename_axis("subject")

    def __repr__(self) -> str:
        first, rest = super().__repr__().split("\n", 1)
        how = f", by {self.integration} (± {self.integration_error:.2g})" if self.subject_errors else ""
        return f"{first}\n  {len(self.subject_log_likelihoods)} subjects{how}\n{rest}"


def subject_fields(likelihood: PanelLikelihood, values: np.ndarray) -> dict[str, Any]:
    """Those of a `PanelFit`, given the population's values."""
    effects = likelihood.effects
    means, errors, totals = [], [], []
    for terms, nodes, shares in likelihood.integrals(values):
        means.append(nodes[0] + shares @ (nodes - nodes[0]))  # which leaves a constant exact
        errors.append(np.sqrt(shares @ (nodes - means[-1]) ** 2))
        totals.append(terms.sum())

    def named(rows: list[np.ndarray], names: list[str]) -> dict[str, np.ndarray]:
        places = effects.subject.places
        return {name: np.array(rows)[:, places[name][0]].reshape(-1, *places[name][1]) for name in names}

    return {
        "subject_params": named(means, [*effects.random, *effects.known]),
        "subject_errors": named(errors, effects.random),
        "subject_log_likelihoods": np.array(totals),
    }
