"""From scores to decisions: probabilities, rejection and sets of classes."""
