"""The scripts that a practitioner would write: python text_peers.py PEER TRAIN NEW OUT."""

import csv
import sys
import tempfile
from pathlib import Path
from typing import Any

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def logistic_regression(texts: list[str], labels: list[str], new: list[str]) -> Any:
    from sentence_transformers import SentenceTransformer
    from sklearn.linear_model import LogisticRegression

    encode = SentenceTransformer(MODEL).encode
    return LogisticRegression(C=30).fit(encode(texts), labels).predict(encode(new))


def setfit(texts: list[str], labels: list[str], new: list[str]) -> Any:
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    model, data = SetFitModel.from_pretrained(MODEL), {"text": texts, "label": labels}
    with tempfile.TemporaryDirectory() as scratch:
        settings = TrainingArguments(output_dir=scratch, report_to="none", save_strategy="no")
        Trainer(model=model, args=settings, train_dataset=Dataset.from_dict(data)).train()
    return model.predict(new)


def rows_of(path: str | Path) -> list[dict[str, str]]:
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


if __name__ == "__main__":
    peer, train, later, out = sys.argv[1:]
    texts, labels = ([row[key] for row in rows_of(train)] for key in ("text", "class"))
    guesses = globals()[peer](texts, labels, [row["text"] for row in rows_of(later)])
    with Path(out).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([["class"], *([guess] for guess in guesses)])
