import threading

import numpy as np
import pytest
import torch
from planted import planted, quick
from threadpoolctl import threadpool_info, threadpool_limits

from unbraid._kernels import side_by_side, small_operations, threads


@pytest.fixture
def two_threads(monkeypatch):
    before = torch.get_num_threads()
    monkeypatch.setattr(threads, "_cores", lambda: 2)
    monkeypatch.setattr(threads, "_contention", threads._Contention())
    torch.set_num_threads(2)
    with threadpool_limits(2, "blas"):
        yield
    torch.set_num_threads(before)


def settings():
    blas = {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}
    return torch.get_num_threads(), blas


def test_the_callers_settings_come_back_also_after_an_error(two_threads):
    before, seen = settings(), []

    def fail(progress):
        seen.append((settings()[0], threads.team_size()))
        raise KeyError

    with pytest.raises(KeyError):
        quick().fit(planted(400, 3)[1], progress=fail)
    assert (seen, settings()) == ([(1, 2)], before)


def test_the_team_is_no_larger_than_the_quota(two_threads, monkeypatch):
    monkeypatch.setattr(threads, "_cores", lambda: 1)
    assert threads.team_size() == 1


def test_threads_rest_for_longer_each_time_that_they_lose(monkeypatch):
    monkeypatch.setattr(threads, "perf_counter", lambda: 100.0)
    contention, rests = threads._Contention(), []
    for _ in range(1000):  # an idle machine, with a hiccup now and then
        contention.record(together=0.004, alone=0.001)
        contention.record(together=0.005, alone=0.010)
    assert contention.resting_until == 0
    for _ in range(7):
        contention.record(together=0.05, alone=0.001)
        rests.append(contention.resting_until - 100)
    assert rests == [0.25, 0.5, 1, 2, 4, 8, 8]


def test_resting_threads_give_the_same_bytes(two_threads, linear_decoder):
    X, model = planted(1500, 5)[1], quick(5, lag=1, batch_size=512, max_steps=10)
    together = model.fit_transform(X)
    threads._contention.resting_until = np.inf
    assert set(threads.run_shares(lambda _: threading.get_ident(), 2)) == {threading.get_ident()}
    np.testing.assert_array_equal(model.fit_transform(X), together)


def test_long_jobs_run_side_by_side_and_come_back_in_order(two_threads):
    meeting = threading.Barrier(2, timeout=20)
    with small_operations():
        jobs = [lambda at=at: (meeting.wait(), at)[1] for at in range(4)]
        assert side_by_side(jobs) == [0, 1, 2, 3]
