"""The result of `permutation_test`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nestnet._common.stored import Stored
from nestnet._common.types import Floats
from nestnet._display.layout import counted, data_frame
from nestnet._results.assessment import Assessment


@dataclass(frozen=True, eq=False, repr=False)
class PermutationTest(Stored):
    """The nested score on the real data, against those on permuted data.

    `permutation_test` returns one.

    Attributes
    ----------
    p_value
        (1 + null scores as good or better) / (1 + permutations).
    score, assessment
        The score on the real data, and its `Assessment`.
    null_scores
        Each permutation's score. One that could not be computed is NaN, and counts as good.
    permute
        What was permuted: "y", or the "penalised" columns.
    permuted
        What was exchanged, such as "rows", "whole groups" or "rows within groups".
    null_hypothesis
        What a small p-value is evidence against, in words.
    """

    assessment: Assessment
    null_scores: Floats
    permuted: str
    permute: str
    null_hypothesis: str

    @property
    def score(self) -> float:
        return self.assessment.score

    @property
    def p_value(self) -> float:
        lead = (self.score - self.null_scores) * (1 if self.assessment.greater_is_better else -1)
        # Scores that differ only by the order of a sum are tied.
        beaten = int((lead > 1e-12 * abs(self.score)).sum())
        return (1 + len(lead) - beaten) / (1 + len(lead))

    def to_frame(self) -> Any:
        """A row for each permutation: `permutation`, and the score under its own name."""
        numbers = np.arange(len(self.null_scores))
        return data_frame({"permutation": numbers, self.assessment.scoring: self.null_scores})

    def __repr__(self) -> str:
        total, scored = len(self.null_scores), self.null_scores[~np.isnan(self.null_scores)]
        what = "y" if self.permute == "y" else "penalised columns"
        lines = [
            f"Permutation test: p = {self.p_value:.3g}, from {counted(total, 'permutation')} of "
            f"{self.permuted}, each tuned and assessed afresh.",
            f"Null hypothesis: {self.null_hypothesis}",
            f"Nested {self.assessment.scoring} on the real {what}: {self.score:.4g}.",
        ]
        if len(scored):
            low, middle, high = np.quantile(scored, [0.025, 0.5, 0.975], method="nearest")
            lines.append(
                f"On permuted {what}: median {middle:.4g}, 95% from {low:.4g} to {high:.4g}."
            )
        if len(scored) < total:
            lines.append(f"{total - len(scored):,} could not be scored, and count as good.")
        if self.p_value == 1 / (1 + total):
            lines.append("None did as well, so more permutations could give a smaller p.")
        return "\n".join(lines)
