"""What ComBat does to people whom it was not fitted on, when sites are small. Everything is simulated.

python -m benchmarks.small_sites
"""

import numpy as np
import pandas as pd
from scipy.stats import f_oneway

from mdd_kedro.harmonize.harmonizer import Covariates, Harmonizer
from mdd_kedro.parameters.models import HarmonizationParams

_SITES = 4
_FEATURES = 2000
_TESTED = 50  # at each site


def _people(per_site, shifts, rng):
    site = np.repeat(np.arange(_SITES), per_site)
    values = shifts[site] + rng.normal(size=(len(site), _FEATURES))
    return values, Covariates(site.astype(str), np.ones((len(site), 2)), site.astype(str))


def share_that_differ(per_site, site_sd, correction, seed=0):
    """The share of features in which new people differ by site (p < 0.05) after the correction."""
    rng = np.random.default_rng(seed)
    shifts = site_sd * rng.normal(size=(_SITES, _FEATURES))
    params = HarmonizationParams(
        age_sex=False, site=correction != "none", cautious=correction == "cautious"
    )
    harmonizer = Harmonizer.fit(*_people(per_site, shifts, rng), params)
    corrected = harmonizer.transform(*_people(_TESTED, shifts, rng))
    return float((f_oneway(*np.split(corrected, _SITES)).pvalue < 0.05).mean())


if __name__ == "__main__":
    rows = [
        {"per site": per_site, "site SD": site_sd}
        | {
            name: share_that_differ(per_site, site_sd, name)
            for name in ("none", "plain", "cautious")
        }
        for per_site in (10, 50)
        for site_sd in (0, 0.2, 1)
    ]
    print("SIMULATED DATA", pd.DataFrame(rows).round(3).to_string(index=False), sep="\n")
