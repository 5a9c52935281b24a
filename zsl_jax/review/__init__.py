"""The page on which a person confirms and corrects predictions. Nothing here knows a model."""
