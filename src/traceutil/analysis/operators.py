"""Counts the FLOPs and bytes of each distinct call of an operator."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from traceutil.db import sql
from traceutil.db.build import Filler
from traceutil.flops.operators import (
    attention,
    conv,
    engine_attention,
    flex,
    gemm,
    recurrent,
    traffic,
    transformer_engine,
)
from traceutil.flops.operators.arguments import Arguments, Call, Dims, UncountableError
from traceutil.flops.operators.cost import Cost, OperatorRule, total_bytes
from traceutil.settings.declared import Settings

_RULES = (
    gemm.RULES
    | conv.RULES
    | recurrent.RULES
    | attention.RULES
    | transformer_engine.RULES
    | engine_attention.RULES
)


@dataclass(slots=True)
class _Recorded:
    """A row of queries/rank/operators/costs.sql. Parsed arguments are large, so none is kept."""

    name: str
    name_id: int
    shape_id: int
    partner_id: int | None
    dims: str | None
    types: str | None
    scalars: str | None
    partner_dims: str | None
    partner_types: str | None
    partner_scalars: str | None

    @property
    def arguments(self) -> Arguments:
        return Arguments(self.dims, self.types, self.scalars)

    @property
    def partner(self) -> Arguments:
        return Arguments(self.partner_dims, self.partner_types, self.partner_scalars)

    @property
    def rule(self) -> OperatorRule | None:
        if self.name.startswith(gemm.TEMPLATE_PREFIX):
            return gemm.template_rule(self.name) or flex.TEMPLATE_RULE
        return _RULES.get(self.name)


def operator_counters(settings: Settings) -> dict[str, Filler]:
    """--causal, --doc-lengths and --cp apply only to attention of which the trace lacks that."""

    def fill_rules(con: sql.Connection, name: str) -> None:
        sql.insert(sql.run(con, name), "operator_rule", _rule_rows())

    def fill_costs(con: sql.Connection, name: str) -> None:
        calls = sql.fetch(con, name, _Recorded, fused_pattern=traffic.FUSED)
        _store_costs(con, calls, settings)
        sql.insert(con, "operator_traffic", _traffic_rows(calls))

    return {"rank/operators/rules": fill_rules, "rank/operators/costs": fill_costs}


def _rule_rows() -> Iterator[dict[str, object]]:
    for name, rule in _RULES.items():
        yield {"name": name, "is_matmul": True, "partner": rule.partner}
    for name in traffic.RULES:
        yield {"name": name, "is_matmul": False}


def _store_costs(con: sql.Connection, calls: list[_Recorded], settings: Settings) -> None:
    known = settings.causal, _gradients(calls), settings.doc_lengths, settings.cp
    cost_ids: dict[tuple[str, Cost], int] = {}

    def links() -> Iterator[dict[str, object]]:
        for call in calls:
            if (rule := call.rule) is None or (arguments := call.arguments).is_complex:
                continue
            with suppress(UncountableError):
                cost = rule.cost(Call(arguments, call.partner, *known))
                cost_id = cost_ids.setdefault((call.name, cost), len(cost_ids))
                key = {"name_id": call.name_id, "shape_id": call.shape_id}
                yield key | {"partner_id": call.partner_id, "cost_id": cost_id}

    sql.insert(con, "call_cost", links())
    rows = ({"cost_id": i, "operator": name} | vars(cost) for (name, cost), i in cost_ids.items())
    sql.insert(con, "operator_cost", rows)


def _gradients(calls: list[_Recorded]) -> dict[tuple[Dims, Dims], set[Dims]]:
    gradients = defaultdict(set)
    for call in calls:
        if call.rule and call.rule.layer:
            with suppress(UncountableError):
                data, weight, gradient = call.rule.layer(call.arguments, call.partner)
                gradients[data.dims, weight.dims].add(gradient.dims)
    return gradients


def _traffic_rows(calls: list[_Recorded]) -> Iterator[dict[str, object]]:
    for call in calls:
        if rule := traffic.rule_for(call.name):
            with suppress(UncountableError):
                if size := total_bytes(rule(call.arguments)):
                    key = {"name_id": call.name_id, "shape_id": call.shape_id}
                    yield key | {"bytes": size, "is_bound": traffic.may_skip_some(call.name)}
