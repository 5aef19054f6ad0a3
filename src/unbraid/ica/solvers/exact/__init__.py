"""The paper's recipe on single rows, for clean data. Read `solver.py` first."""
