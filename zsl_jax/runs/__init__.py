"""The run folder: results, models, and the checkpoints from which a run resumes."""
