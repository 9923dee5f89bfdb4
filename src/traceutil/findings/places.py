"""Says where in the user's code a finding lies."""

from collections.abc import Sequence
from itertools import chain

from msgspec.structs import replace

from traceutil.results.document import (
    Collective,
    CollectiveSite,
    Document,
    Finding,
    Kernel,
    Place,
    Where,
)
from traceutil.results.wording import place_title

_MOST = 3
_CUT_AT = 5  # a list so long may have lost more of the same places
_LEAST_SHARE = 0.05  # of the finding's time
_PHASES = ("forward", "backward")  # as a range's whole name, these point at nothing


def located(
    finding: Finding, lists: Sequence[list[Place]], whole_points: float, least_points: float = 0
) -> Finding:
    """Places that read alike are taken together, under the largest of them."""
    alike: dict[str, Place] = {}
    for place in sorted(chain(*lists), key=lambda each: -each.points):
        first = alike.get(title := place_title(place))
        alike[title] = _together(first, place) if first else place
    shown = [
        place
        for place in sorted(alike.values(), key=lambda each: -each.points)
        if place.points >= max(least_points, _LEAST_SHARE * whole_points)
        and (place.module or place.source or (place.range or "").lower() not in _PHASES)
    ][:_MOST]
    points = sum(place.points for place in shown)
    is_whole = max(map(len, lists), default=0) < _CUT_AT
    if not shown or (is_whole and points < 2 * _LEAST_SHARE * whole_points):
        return finding
    top = shown[0]
    return replace(
        finding,
        where=Where(top.module, top.source, top.range),
        places=shown,
        is_mostly_elsewhere=is_whole and points < whole_points / 2,
    )


def _together(first: Place, other: Place) -> Place:
    backward = first.backward_points
    if backward is not None:
        backward += other.backward_points or 0
    return replace(first, points=first.points + other.points, backward_points=backward)


def in_kernels(finding: Finding, kernels: Sequence[Kernel]) -> Finding:
    places = [kernel.places for kernel in kernels]
    return located(finding, places, sum(kernel.points for kernel in kernels))


def sites_of(collective: Collective, document: Document) -> list[CollectiveSite]:
    traffic = (collective.kind, collective.group)
    return [site for site in document.collective_sites if (site.kind, site.group) == traffic]


def call_sites(collective: Collective, document: Document) -> list[Place]:
    return [
        Place(site.module, site.source, site.range, 100 * site.exposed_ms / document.period_ms)
        for site in sites_of(collective, document)
        if site.module or site.source or site.range
    ]
