# %%
import numpy as np
import statsmodels.api as sm
import statsmodels.formula.api as smf

hie = sm.datasets.randhie.load_pandas().data

# %%
hie["plan"] = np.where(hie.lncoins == 0, "free", "paying")
hie["any_visit"] = (hie.mdvis > 0).astype(int)
by_plan = hie.groupby("plan")[["mdvis", "any_visit", "disea", "physlm", "hlthp"]].mean()
print(hie.plan.value_counts(), by_plan, hie.describe().to_string())

# %%
rhs = "lncoins + idp + physlm + disea + hlthg + hlthf + hlthp"
poisson = smf.poisson(f"mdvis ~ {rhs}", hie).fit(cov_type="HC1", disp=0)
negbin = smf.negativebinomial(f"mdvis ~ {rhs}", hie).fit(disp=0, maxiter=200)
hurdle = smf.logit(f"any_visit ~ {rhs}", hie).fit(disp=0)
for m in (poisson, negbin, hurdle):
    print(m.summary(), m.aic)
irr = np.exp(negbin.conf_int()).set_axis(["lo", "hi"], axis=1).assign(irr=np.exp(negbin.params))
print(irr)
