"""The encoders' speed beside plain scripts, and the table of which model to choose."""
