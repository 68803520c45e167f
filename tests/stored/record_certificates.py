"""Store the kinds of certificate that no stored model holds, and a plan.

`record.py` calls these.
"""

from contextlib import chdir, redirect_stdout

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier

from pbgd_lit import (
    Goal,
    SelfCertifiedClassifier,
    certify,
    certify_best,
    certify_gibbs,
    certify_improvement,
    certify_predictions,
    certify_threshold,
    read_table,
)
from pbgd_lit.tools.cli import main

PLAN = ["--plan", "queue.plan.json"]
COSTS = {("yes", "no"): 5, ("no", "yes"): 1}


def generated_pool(n_rows=1000):
    rng = np.random.default_rng(0)
    score = rng.beta(0.2, 0.3, n_rows).round(3)
    is_yes = rng.random(n_rows) < score
    marks = {
        "truth": is_yes,
        "answer": score > 0.5,
        "old": is_yes ^ (rng.random(n_rows) < 0.3),
        "judge": is_yes ^ (rng.random(n_rows) < 0.03),
    }
    pool = pd.DataFrame({name: np.where(marks[name], "yes", "no") for name in marks})
    return pool.assign(score=score, site=rng.choice(["north", "south"], n_rows))


def pool_certificates():
    pool = generated_pool()
    y, answer, row = pool.truth, pool.answer, pool.index
    some, goal = y.where(row < 300), Goal("error", 0.2)
    confidence = np.maximum(pool.score, 1 - pool.score)
    return {
        "predictions": certify_predictions(
            y,
            answer,
            by=pool.site,
            scores=1 - pool.score,
            decided=confidence > 0.7,
            costs=COSTS,
            goal=goal,
        ),
        "groups": certify_predictions(y, answer, groups=row // 2),
        "improvement": certify_improvement(y, answer, pool.old),
        "strata": certify_predictions(some, answer, strata=pool.site),
        "small-strata": certify_predictions(some, answer, strata=row % 30),
        "prevalence": certify_predictions(y, answer, prevalence={"yes": 0.03}),
        "judge": certify_predictions(some, answer, judge=pool.judge),
        "sequential": certify_predictions(y, answer, goal=goal, sequential=True),
        "refuted": certify_predictions(y, answer, goal=Goal("error", 0.01)),
        "best": certify_best(y, pool[["old", "answer"]], goal=goal),
        "precision": certify_threshold(y, pool.score, Goal("precision", 0.8, "yes")),
        **{
            measure.replace("_", "-"): certify_threshold(
                y, confidence, Goal(measure, 0.08), predicted=answer
            )
            for measure in ("decided_error", "wrongly_decided")
        },
    }


def record_certificates(folder):
    X, y = read_table(folder / "rows.csv")
    numbers = X[["dose", "age"]].fillna(0)
    forest = RandomForestClassifier(25, random_state=0).fit(numbers, y)
    certificates = pool_certificates()
    certificates["gibbs"] = certify_gibbs(np.linspace(0, 0.2, 100), kl=5, m=1000)
    vote = SelfCertifiedClassifier(kernel="linear", deploy="vote", random_state=0)
    unlabelled = np.random.default_rng(1).normal(size=(300, 2))
    vote.fit(numbers.to_numpy(), y, X_unlabelled=unlabelled)
    certificates["unlabelled"] = vote.certificate_
    for method in "first-order", "tandem", "c-bound":
        certificates[method] = certify(forest, numbers, y, method=method)
    for name, certificate in certificates.items():
        (folder / f"{name}.json").write_text(certificate.to_json())


def record_plan(folder):
    """Store a plan, its queue as a labeller left it, and the certificate of both."""
    (folder / "plan").mkdir()
    with chdir(folder / "plan"):
        pool = generated_pool()
        pool[["answer", "score", "judge"]].to_csv("pool.csv", index=False)
        planning = "plan pool.csv --predicted answer --scores score --judge judge"
        options = "--max-error 0.2 --budget 300 --out queue.csv"
        assert main(f"{planning} {options}".split()) == 0
        queue = pd.read_csv("queue.csv")
        queue["label"] = pool.truth.to_numpy()[queue.pool_line - 2]
        queue.to_csv("queue.csv", index=False)
        with open("../planned.json", "w") as file, redirect_stdout(file):
            assert main(["certify", "queue.csv", *PLAN, "--json"]) == 0
