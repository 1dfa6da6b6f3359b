# modules: sklearn
import joblib
from sklearn.cluster import KMeans
from sklearn.datasets import load_iris
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.model_selection import GridSearchCV, cross_val_score

X, y = load_iris(return_X_y=True)
forest = RandomForestClassifier(10, n_jobs=-1, random_state=0)
search = GridSearchCV(forest, {"max_depth": [1, 3]}, cv=3, n_jobs=-1).fit(X, y)
joblib.dump(search, "model.joblib")
print(search.best_params_, joblib.load("model.joblib", mmap_mode="r").predict(X[:2]))
print(cross_val_score(HistGradientBoostingClassifier(max_iter=5), X, y, n_jobs=2).round(2))
print(round(KMeans(3, n_init=2, random_state=0).fit(X).inertia_))
