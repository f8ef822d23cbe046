# %%
import pandas as pd
from scipy.stats import mannwhitneyu
from sklearn import metrics
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

lesions = load_breast_cancer(as_frame=True).frame

# %%
lesions["diagnosis"] = lesions.pop("target").map({0: "malignant", 1: "benign"})
X, y = lesions.drop(columns="diagnosis"), (lesions.diagnosis == "malignant").astype(int)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.3, stratify=y, random_state=1)
print(y.value_counts(), len(y_train), len(y_test), y_test.sum())
shown = ["mean radius", "mean texture", "mean area", "mean fractal dimension"]
quartiles = lesions.groupby("diagnosis")[shown].quantile([0.25, 0.5, 0.75])
rank_p = {c: mannwhitneyu(X[c][y == 1], X[c][y == 0]).pvalue for c in shown}
print(quartiles.to_string(), rank_p)

# %%
models = {
    "logistic": make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
    "forest": RandomForestClassifier(100, random_state=0),
    "tree": DecisionTreeClassifier(max_depth=3, random_state=0),
}
rows, confusion, folds = {}, {}, {}
for name, model in models.items():
    folds[name] = cross_val_score(model, X_train, y_train, cv=5, scoring="roc_auc")
    risk = model.fit(X_train, y_train).predict_proba(X_test)[:, 1]
    confusion[name] = metrics.confusion_matrix(y_test, risk > 0.5)
    tn, fp, fn, tp = confusion[name].ravel()
    rows[name] = {
        "auc": metrics.roc_auc_score(y_test, risk),
        "sens": tp / (tp + fn),
        "spec": tn / (tn + fp),
        "brier": metrics.brier_score_loss(y_test, risk),
    }
scores = pd.DataFrame(rows).T
print(scores, confusion, {name: (f.mean(), f.std()) for name, f in folds.items()})

# %%
importance = pd.Series(models["forest"].feature_importances_, X.columns).sort_values()
weights = pd.Series(models["logistic"][-1].coef_[0], X.columns)
print(importance.tail(), weights)
