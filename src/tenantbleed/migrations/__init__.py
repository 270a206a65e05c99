"""What it takes to read the files of earlier releases."""
