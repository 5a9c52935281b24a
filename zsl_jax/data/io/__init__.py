"""A reader or a writer for each form of file. `dispatch` chooses among them."""
