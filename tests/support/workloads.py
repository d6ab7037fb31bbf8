"""Seeded workloads as exchange logs and stores.

log = run(Workload("support", markers={"system": "5m"}, volatile=clock))
write_log(path, log)        # for `otel-cache import`
store(db, calls_of(log))    # or straight into a store
"""

import json
from itertools import chain

from otel_cache.demo.prompt import CHAT, CONVERSE, MESSAGES, RESPONSES
from otel_cache.demo.workload import Exchange, Send, Workload, clock, exchanges
from otel_cache.hash_key import load_hash_key
from otel_cache.importers.exchange_log import read_exchange
from otel_cache.store.writer import open_writer
from tests.support.cache_model import Provider

__all__ = ["CHAT", "CONVERSE", "MESSAGES", "RESPONSES", "Exchange", "Send", "Workload", "clock"]


def sends_of(*workloads):
    return sorted(chain.from_iterable(each.sends() for each in workloads), key=lambda send: send.start_s)


def send_all(sends, **provider_options):
    return list(exchanges(sends, Provider(sends[0].service, **provider_options)))


def run(*workloads, **provider_options):
    return send_all(sends_of(*workloads), **provider_options)


def bill(log):
    return sum(exchange.usage.cost_usd for exchange in log)


def write_log(path, log):
    path.write_text("".join(json.dumps(exchange.record) + "\n" for exchange in log))
    return path


def calls_of(log, key=None):
    key = key or load_hash_key()
    return [read_exchange(exchange.record, key) for exchange in log]


def store(db, calls):
    open_writer(db).write(calls)
    return db
