"""One object for each family: how y is read, the link, its metrics and its words."""

from typing import Literal, TypeAlias

from nestnet._families.base import Family
from nestnet._families.classes import Binomial, Multinomial
from nestnet._families.multi_task import MultiTask
from nestnet._families.regression import (
    Gamma,
    Gaussian,
    NegativeBinomial,
    Poisson,
    Regression,
    Tweedie,
)
from nestnet._families.survival import Cox

#: The families that a regression's `family=` can name.
REGRESSIONS: dict[str, Regression] = {
    family.name: family
    for family in (Gaussian(), Poisson(), NegativeBinomial(), Gamma(), Tweedie())
}
RegressionName: TypeAlias = Literal["gaussian", "poisson", "negative_binomial", "gamma", "tweedie"]

#: Every family by the name in `Path.family`, with default parameters, on which no link depends.
FAMILIES: dict[str, Family] = {
    **REGRESSIONS,
    **{family.name: family for family in (Binomial(), Multinomial(), MultiTask(), Cox())},
}
