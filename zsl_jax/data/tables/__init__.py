"""Tables in any form of file, as rows of text cells. Nothing here knows of samples."""
