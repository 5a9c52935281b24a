"""A reader and a writer for each form of DATA, and the one dispatch among them."""
