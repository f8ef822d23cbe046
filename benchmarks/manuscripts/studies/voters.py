# %%
import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats

anes = sm.datasets.anes96.load_pandas().data

# %%
anes["choice"] = anes.vote.map({0: "Clinton", 1: "Dole"})
anes["party"] = pd.cut(anes.PID, [-1, 2, 3, 6], labels=["Democrat", "Independent", "Republican"])
anes["closer"] = (anes.selfLR - anes.ClinLR).abs() - (anes.selfLR - anes.DoleLR).abs()
crossed = pd.crosstab(anes.party, anes.choice)
chi = stats.chi2_contingency(crossed)
profile = anes.groupby("choice")[["age", "selfLR", "TVnews", "income"]].agg(["mean", "std"])
print(crossed, chi, profile.to_string(), anes.describe().to_string())

# %%
dole, clinton = anes[anes.vote == 1], anes[anes.vote == 0]
contrasts = {c: stats.ttest_ind(dole[c], clinton[c]) for c in ("age", "selfLR", "TVnews")}
spread = np.sqrt(
    ((len(dole) - 1) * dole.selfLR.var() + (len(clinton) - 1) * clinton.selfLR.var())
    / (len(anes) - 2)
)
cohen = (dole.selfLR.mean() - clinton.selfLR.mean()) / spread
print(contrasts, cohen)

# %%
m1 = smf.logit("vote ~ age + educ + income", anes).fit(disp=0)
m2 = smf.logit("vote ~ age + educ + income + PID + closer", anes).fit(disp=0)
print(m1.summary(), m2.summary(), np.exp(m2.params), np.exp(m2.conf_int()), m2.pred_table())
