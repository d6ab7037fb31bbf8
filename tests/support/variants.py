"""Keeps the default run short where each case of a test is dear."""

import pytest


def slow_except(cases, *usual):
    """Parameters of which only the usual ones run without `-m slow`."""
    return [pytest.param(case, marks=() if case in usual else pytest.mark.slow) for case in cases]
