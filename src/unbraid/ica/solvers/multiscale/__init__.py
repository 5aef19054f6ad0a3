"""One model for real recordings: the past against the future, at several time scales at once.

Read `plan.py` for what the encoder sees, then `solver.py`.
"""
