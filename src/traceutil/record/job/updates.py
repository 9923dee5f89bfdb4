"""Groups calls of optimizers into updates of the weights."""

from __future__ import annotations

from typing import Any

_REMEMBERED = 5  # updates
_Weights = int  # the first one's identity, which a group that is added leaves as it is


class UpdateCounter:
    """An update lasts until some weights are stepped a second time.

    That comes too late to end a step by, so its last call is foreseen from the earlier updates.
    """

    def __init__(self) -> None:
        self.count = 0
        self._stepped: set[_Weights] = set()
        self._calls: list[int] = []
        self._in_a_row: list[_Weights] = []  # the latest calls, with no forward pass between them
        self._progress: int | None = None
        self._leads: dict[_Weights, bool] = {}  # whether another call has always followed at once

    def is_ended_by(self, optimizer: Any, progress: int) -> bool:
        """`progress` changes with each forward pass. Any call may end the first update."""
        # Not the optimizer's identity: ZeRO steps one several times, with other weights in it.
        weights = next((id(p) for group in optimizer.param_groups for p in group["params"]), 0)
        if self._in_a_row:
            self._settle_last_call(progress == self._progress and weights not in self._in_a_row)
        self._in_a_row.append(weights)
        self._progress = progress
        return not self._leads.get(weights) and self._is_last(weights)

    def _settle_last_call(self, is_followed: bool) -> None:
        """A call that always leads another is a part of that one, however seldom it comes."""
        last = self._in_a_row[-1]
        led = self._leads.get(last)
        self._leads[last] = is_followed and led is not False
        if is_followed and led is None:
            self._stepped.discard(last)
        if not is_followed:
            self._in_a_row.clear()
            if led:  # it was passed over, and proves to be an update of its own
                self._stepped.add(last)
                self._is_last(last)

    def _is_last(self, weights: _Weights) -> bool:
        if weights in self._stepped:
            self._calls = [*self._calls, len(self._stepped)][-_REMEMBERED:]
            self._stepped.clear()
            self.count += 1
        self.count = self.count or 1
        self._stepped.add(weights)
        return not self._calls or len(self._stepped) == self._foreseen_calls()

    def _foreseen_calls(self) -> int:
        """The fewest, unless they repeat every second update: too many would end no step."""
        calls = self._calls[1:] if self._calls[2:] else self._calls  # the first may be odd
        return calls[-2:][0] if calls[2:] == calls[:-2] else min(calls)
