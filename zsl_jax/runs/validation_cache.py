"""What a finished run keeps of its work, so that it can grow without doing that again."""

import gzip
import json
from collections.abc import Sequence
from pathlib import Path

from zsl_jax.contracts import Tree
from zsl_jax.core.calibration import Calibration
from zsl_jax.decision.thresholds import Thresholds
from zsl_jax.protocol.experiment import Findings, Refit
from zsl_jax.protocol.refit import Fit
from zsl_jax.protocol.selection import Peak, Verdict
from zsl_jax.runs.models import read_arrays
from zsl_jax.store.files import reading, whole_file
from zsl_jax.store.folder import FINDINGS, MODELS, RESULTS


def as_record(findings: Findings, refits: Sequence[Refit]) -> Tree:
    """Without the held-out samples, and without the weights, which the models have."""
    return {
        "verdicts": {
            key: verdict._asdict() | {"peak": vars(verdict.peak) | {"held_out": []}}
            for key, verdict in findings.verdicts.items()
        },
        "fits": {r.key: {"seed": r.model.seed, "histories": r.histories} for r in refits},
    }


def save_record(folder: Path, record: Tree) -> None:
    with whole_file(folder / FINDINGS) as file:
        file.write(gzip.compress(json.dumps(record).encode(), compresslevel=6, mtime=0))


def read_record(folder: Path) -> Tree:
    """With the models' arrays. What has been removed from the folder is worked out again."""
    if not all((folder / name).exists() for name in (RESULTS, FINDINGS, MODELS)):
        return {"verdicts": {}, "fits": {}}
    with reading(folder / FINDINGS):
        record = json.loads(gzip.decompress((folder / FINDINGS).read_bytes()))
        for fit in record["fits"].values():
            arrays = read_arrays(folder / MODELS / f"seed-{fit['seed']}")
            fit |= {"weights": arrays["weights"], "thresholds": arrays.get("thresholds")}
    return record


def as_findings(record: Tree) -> Findings:
    findings = Findings()
    for key, verdict in record["verdicts"].items():
        peak = verdict["peak"] | {"calibration": Calibration(*verdict["peak"]["calibration"])}
        findings.verdicts[key] = Verdict(**verdict | {"peak": Peak(**peak)})
    for key, fit in record["fits"].items():
        thresholds = fit["thresholds"] and Thresholds(**fit["thresholds"])
        findings.fits[key] = Fit(fit["weights"], fit["histories"], thresholds)
    return findings
