"""The exceptions and the warning that unbraid raises on purpose."""


class InputError(ValueError):
    """Data, a file or an argument cannot be used. The message gives the cause and a remedy."""


class DivergenceError(RuntimeError):
    """Training reached NaN or infinity, so there is no model."""


class LostRank(RuntimeError):
    """Another process of a distributed fit has ended or fallen silent."""


class UnbraidWarning(UserWarning):
    """The work goes on, but something about the input or the result deserves a look."""
