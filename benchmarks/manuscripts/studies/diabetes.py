# %%
import pandas as pd
import statsmodels.formula.api as smf
from scipy import stats
from sklearn.datasets import load_diabetes

cohort = load_diabetes(as_frame=True, scaled=False).frame

# %%
cohort = cohort.rename(columns={"s3": "hdl", "s5": "ltg", "s6": "glucose", "target": "score"})
cohort["weight"] = pd.cut(
    cohort.bmi, [0, 25, 30, 99], right=False, labels=["normal", "over", "obese"]
)
groups = cohort.groupby("weight", observed=True)
baseline = groups[["age", "bp", "hdl", "glucose", "score"]].agg(["mean", "std"])
print(groups.size(), baseline.to_string(), cohort.describe().to_string())
kruskal = stats.kruskal(*(part.score for _, part in groups))
rho = cohort[["score", "bmi", "bp", "hdl", "ltg"]].corr(method="spearman")
print(kruskal, rho)

# %%
crude = smf.ols("score ~ bmi", cohort).fit()
adjusted = smf.ols("score ~ bmi + age + C(sex) + bp + hdl + ltg", cohort).fit()
trimmed = smf.ols(adjusted.model.formula, cohort[cohort.bmi < 35]).fit()
print(crude.summary(), adjusted.summary(), trimmed.summary())
