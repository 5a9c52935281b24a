"""The stages that make features for classes that have none."""
