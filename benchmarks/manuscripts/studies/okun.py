# %%
import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from statsmodels.tsa.stattools import adfuller

macro = sm.datasets.macrodata.load_pandas().data

# %%
macro["growth"] = 400 * np.log(macro.realgdp).diff()
macro["du"] = macro.unemp.diff()
macro["dinfl"] = macro.infl.diff()
quarters = macro.dropna().copy()
quarters["era"] = np.where(quarters.year < 1984, "early", "late")
moments = quarters.groupby("era")[["growth", "unemp", "infl", "tbilrate"]].agg(["mean", "std"])
print(quarters.era.value_counts(), moments.to_string(), quarters.describe().to_string())

# %%
hac = {"cov_type": "HAC", "cov_kwds": {"maxlags": 4}}
okun = {era: smf.ols("du ~ growth", part).fit(**hac) for era, part in quarters.groupby("era")}
okun["all"] = smf.ols("du ~ growth", quarters).fit(**hac)
shift = smf.ols("du ~ growth * era", quarters).fit(**hac)
for fit in (*okun.values(), shift):
    print(fit.summary())

# %%
fit = smf.ols("dinfl ~ unemp", quarters).fit(**hac)
print(fit.summary())
fit = smf.ols("tbilrate ~ infl + unemp", quarters).fit(**hac)
print(fit.summary())
adf = pd.DataFrame(
    {c: adfuller(quarters[c], maxlag=4)[:2] for c in ("unemp", "growth")}, index=["stat", "p"]
)
print(adf)
