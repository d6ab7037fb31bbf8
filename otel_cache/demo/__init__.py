"""Simulated providers and traffic.

The providers share no code with the fingerprint or the replay, so the tests also use them to judge both.
"""
