"""The model-written replies of the first demo."""

from docs.demos.replies import plan, python
from tests.support.endpoint import call, say

PLAN = (
    "Check the data for gaps",
    "Compare the sexes within each species",
    "Plot the comparison",
    "Write report.md",
)
GAP = """\
birds = df.dropna(subset=["sex", "body_mass_g"])
print(f"{len(birds)} of {len(df)} birds have both a sex and a mass")

mass = birds.groupby(["species", "sex"])["body_mass_g"]
gap = mass.mean().unstack().rename_axis(columns=None)
gap["gap_g"] = gap["male"] - gap["female"]
gap["gap_pct"] = 100 * gap["gap_g"] / gap["female"]
gap["se_g"] = (mass.var() / mass.count()).unstack().sum(axis=1) ** 0.5
gap = gap.sort_values("gap_g", ascending=False)
print(gap.round(1).to_string())"""
PLOT = """\
import matplotlib.pyplot as plt

figure, axes = plt.subplots(figsize=(7, 3))
for row, (species, means) in enumerate(gap.iloc[::-1].iterrows()):
    axes.plot([means["female"], means["male"]], [row, row], color="0.75", linewidth=3, zorder=1)
    axes.annotate(
        f"+{means['gap_g']:.0f} g ({means['gap_pct']:.0f}%)",
        ((means["female"] + means["male"]) / 2, row + 0.15),
        ha="center",
    )
for sex, colour, marker in [("female", "#d55e00", "o"), ("male", "#0072b2", "s")]:
    axes.scatter(gap[sex].iloc[::-1], range(3), color=colour, marker=marker, s=70, label=sex)
axes.set_yticks(range(3), list(gap.index[::-1]))
axes.set(xlabel="Mean body mass (g)", ylim=(-0.5, 2.6), title="Males are heavier in every species")
axes.spines[["top", "right"]].set_visible(False)
axes.legend(frameon=False, loc="lower right")
figure.savefig("mass_gap.png", dpi=150, bbox_inches="tight")
plt.show()"""
LEAD = """\
lead_g = gap.gap_g["Gentoo"] - gap.gap_g["Adelie"]
margin_g = 1.96 * (gap.se_g["Gentoo"] ** 2 + gap.se_g["Adelie"] ** 2) ** 0.5
print(f"{lead_g:.0f} g, from {lead_g - margin_g:.0f} to {lead_g + margin_g:.0f}")"""
REPORT = """\
# Body mass by sex in Palmer penguins

Gentoo penguins differ most between the sexes in grams. Relative to female mass, Adelie penguins do.

| Species | Female (g) | Male (g) | Gap (g) | Standard error (g) | Gap (% of female) |
|---|---|---|---|---|---|
| Gentoo | {{4,680 = gap.female["Gentoo"]}} | {{5,485 = gap.male["Gentoo"]}} \
| {{805 = gap.gap_g["Gentoo"]}} | {{55 = gap.se_g["Gentoo"]}} | {{17.2 = gap.gap_pct["Gentoo"]}} |
| Adelie | {{3,369 = gap.female["Adelie"]}} | {{4,043 = gap.male["Adelie"]}} \
| {{675 = gap.gap_g["Adelie"]}} | {{51 = gap.se_g["Adelie"]}} | {{20.0 = gap.gap_pct["Adelie"]}} |
| Chinstrap | {{3,527 = gap.female["Chinstrap"]}} | {{3,939 = gap.male["Chinstrap"]}} \
| {{412 = gap.gap_g["Chinstrap"]}} | {{79 = gap.se_g["Chinstrap"]}} \
| {{11.7 = gap.gap_pct["Chinstrap"]}} |

![Mean body mass of each sex, by species](mass_gap.png)

## Method

Means of `body_mass_g` by species and sex, over the {{333 = len(birds)}} of {{344 = len(df)}} \
birds that have both recorded.
Islands and years are pooled. Standard errors treat the birds as independent.
"""
ANSWER = """\
**Gentoo** penguins differ most: males average {{5,485 = gap.male["Gentoo"]}} g and females \
{{4,680 = gap.female["Gentoo"]}} g, a gap of **{{805 = gap.gap_g["Gentoo"]}} g**.

| Species | Gap | As a share of female mass |
|---|---|---|
| Gentoo | {{805 = gap.gap_g["Gentoo"]}} g | {{17.2% = (gap.gap_g / gap.female)["Gentoo"]}} |
| Adelie | {{675 = gap.gap_g["Adelie"]}} g | {{20.0% = (gap.gap_g / gap.female)["Adelie"]}} |
| Chinstrap | {{412 = gap.gap_g["Chinstrap"]}} g \
| {{11.7% = (gap.gap_g / gap.female)["Chinstrap"]}} |

The ranking depends on the measure: relative to body size, Adelie penguins differ most. I left out \
{{11 = len(df) - len(birds)}} of the {{344 = len(df)}} birds, which lack a sex or a mass, and \
pooled islands and years.

The table is in `gap`, the plot in `mass_gap.png`, and the write-up in `report.md`."""
INTERVAL = {"estimate_g": 130, "low_g": -16, "high_g": 277, "excludes_zero": False}
BINDINGS = """\
```bindings
1 = len(birds)
2,3 given
4 = gap.gap_g["Gentoo"]
5 = gap.se_g["Gentoo"]
6 = gap.gap_pct["Gentoo"]
7 = gap.gap_g["Adelie"]
8 = gap.gap_g["Chinstrap"]
9 = birds.flipper_length_mm.corr(birds.body_mass_g)
```"""

REPLIES = [
    say("I will check for missing values first, then compare the group means.")
    + plan(PLAN, 0)
    + python(GAP),
    plan(PLAN, 2) + python(PLOT),
    plan(PLAN, 3) + call("file_write", path="report.md", content=REPORT) + plan(PLAN, 4),
    say(ANSWER),
    python(LEAD),
    say("Not clearly. By a normal approximation, the interval includes zero.")
    + call("result_submit", value=INTERVAL),
    say(BINDINGS),
]
