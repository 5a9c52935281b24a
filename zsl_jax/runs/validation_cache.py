"""What a finished run keeps of its work, so that it can grow without doing that again."""

import gzip
import json
from collections.abc import Sequence
from pathlib import Path

from zsl_jax.contracts import Tree
from zsl_jax.core.calibration import Calibration
from zsl_jax.decision.thresholds import Thresholds
from zsl_jax.protocol.experiment import Refit, ResultCache
from zsl_jax.protocol.refit import Fit
from zsl_jax.protocol.selection import RungResult, Validation
from zsl_jax.runs.models import read_arrays
from zsl_jax.store.files import reading, whole_file
from zsl_jax.store.folder import FINDINGS, MODELS, RESULTS


def as_record(findings: ResultCache, refits: Sequence[Refit]) -> Tree:
    """Without the held-out samples, and without the weights, which the models have."""
    return {
        "rungs": {
            key: result._asdict() | {"validation": vars(result.validation) | {"held_out": []}}
            for key, result in findings.rungs.items()
        },
        "fits": {r.key: {"seed": r.model.seed, "histories": r.histories} for r in refits},
    }


def save_record(folder: Path, record: Tree) -> None:
    with whole_file(folder / FINDINGS) as file:
        file.write(gzip.compress(json.dumps(record).encode(), compresslevel=6, mtime=0))


def read_record(folder: Path) -> Tree:
    """With the models' arrays. What has been removed from the folder is worked out again."""
    if not all((folder / name).exists() for name in (RESULTS, FINDINGS, MODELS)):
        return {"rungs": {}, "fits": {}}
    with reading(folder / FINDINGS):
        record = json.loads(gzip.decompress((folder / FINDINGS).read_bytes()))
        for fit in record["fits"].values():
            arrays = read_arrays(folder / MODELS / f"seed-{fit['seed']}")
            fit |= {"weights": arrays["weights"], "thresholds": arrays.get("thresholds")}
    return record


def as_findings(record: Tree) -> ResultCache:
    findings = ResultCache()
    for key, result in record["rungs"].items():
        validation = result["validation"] | {
            "calibration": Calibration(*result["validation"]["calibration"])
        }
        findings.rungs[key] = RungResult(**result | {"validation": Validation(**validation)})
    for key, fit in record["fits"].items():
        thresholds = fit["thresholds"] and Thresholds(**fit["thresholds"])
        findings.fits[key] = Fit(fit["weights"], fit["histories"], thresholds)
    return findings
