"""Compares the ranks of a distributed job."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from triage.analysis.graph import Actor, WaitGraph
from triage.analysis.processes import stuck_workers
from triage.names import counted, listed, place, process_label, ranges

Status = Literal["collective", "stuck", "blocked", "unclear", "working"]


@dataclass(eq=False)
class Cohort:
    """Ranks that are at the same place."""

    status: Status
    collective: str | None
    leads: list[Actor]  # the thread that speaks for each rank

    @property
    def where(self) -> str:
        lead = self.leads[0]
        python = [index for index in lead.shape.own if lead.frames[index].python]
        site = python[0] if python else lead.shape.place
        if site is None or "glue" in lead.shape.meanings[site].roles:
            return (
                "Python code that this dump does not show" if lead.shape.interpreted else "its code"
            )
        location = place(lead.frames[site])
        return f"{lead.name_at(site)}" + (f" ({location})" if location else "")


class Job:
    def __init__(self, graph: WaitGraph) -> None:
        self.graph = graph
        cohorts: dict[object, Cohort] = {}
        for index in _rank_processes(graph):
            lead, status, collective = _state(graph, graph.actors[index])
            frames = tuple((lead.frames[i].function, lead.frames[i].line) for i in lead.shape.own)
            cohort = cohorts.setdefault(
                (status, collective, frames), Cohort(status, collective, [])
            )
            cohort.leads.append(lead)
        self.cohorts = sorted(cohorts.values(), key=lambda cohort: -len(cohort.leads))

    def having(self, *statuses: Status) -> list[Cohort]:
        return [cohort for cohort in self.cohorts if cohort.status in statuses]

    @cached_property
    def missing(self) -> list[int]:
        processes = [self.graph.process_of(lead) for c in self.cohorts for lead in c.leads]
        seen = {process.rank for process in processes if process.rank is not None}
        size = max(
            [*(p.world_size or 0 for p in processes), *(rank + 1 for rank in seen)], default=0
        )
        return sorted(set(range(min(size, 1 << 20))) - seen) if seen else []

    def needs(self, waiter: Actor, absent: Actor) -> None:
        """Record, for the picture, that a collective cannot end without that rank."""
        if waiter.wants and not waiter.wants.holds:
            waiter.wants.held_by(absent, "likely", "a collective needs every rank")

    def evidence(self) -> list[str]:
        lines = []
        for cohort in self.cohorts[:6]:
            process = self.graph.process_of(cohort.leads[0])
            if cohort.collective:
                lines.append(
                    f"Read: {self.name(cohort.leads)} in {cohort.collective}, from {cohort.where}."
                )
            if process.rank is None and process.command and len(cohort.leads) == 1:
                lines.append(
                    f"Read: {self.name(cohort.leads)} has no rank variable; it is "
                    f"`{process.command}`."
                )
        return lines

    def name(self, leads: list[Actor]) -> str:
        """`ranks 0-1,3`"""
        processes = self.graph.snapshot.processes
        ranks = [processes[lead.ref.process].rank for lead in leads]
        if None not in ranks:
            return f"rank{'s' * (len(leads) > 1)} {ranges(rank or 0 for rank in ranks)}"
        if len(leads) > 3:
            return counted(len(leads), "rank")
        return listed([process_label(processes, lead.ref.process) for lead in leads])


def _rank_processes(graph: WaitGraph) -> list[int]:
    processes = graph.snapshot.processes
    if len(processes) < 2:
        return []
    marked = [
        any(actor.has("rank") or actor.shape.collective for actor in actors)
        for actors in graph.actors
    ]
    if not (any(marked) or any(p.rank is not None for p in processes)):
        return []
    if all(process.rank is None for process in processes):
        return [i for i, process in enumerate(processes) if marked[i] or process.origin == "dump"]
    # A rank's wrapper scripts and workers inherit its number.
    by_rank: dict[int, list[int]] = defaultdict(list)
    for index, process in enumerate(processes):
        if process.rank is not None:
            by_rank[process.rank].append(index)

    def fit(index: int) -> tuple[bool, bool]:
        wrapper = all(actor.kind == "child" for actor in graph.actors[index])
        return marked[index] and not processes[index].forked, not wrapper

    return [max(indexes, key=fit) for indexes in by_rank.values()]


def _state(graph: WaitGraph, actors: list[Actor]) -> tuple[Actor, Status, str | None]:
    lead = next((actor for actor in actors if actor.kind == "collective"), None)
    if lead:
        carrying = [lead, *(actor for actor in actors if actor.shape.collective)]
        name = next((a.shape.collective for a in carrying if a.shape.collective), "a collective")
        busy = any(a.moving or (a is not lead and a.kind == "running") for a in carrying)
        return lead, "working" if busy else "collective", name
    lead = next((actor for actor in actors if graph.is_main(actor)), actors[0])
    if lead in graph.stuck or (lead.kind == "worker" and stuck_workers(graph, lead)):
        return lead, "stuck", None
    if lead.kind in ("unknown", "device") or (lead.kind == "worker" and not lead.thread.reading):
        return lead, "unclear", None
    if lead.ref.process in graph.with_wakers:
        return lead, "working", None
    sure = graph.process_of(lead).complete and not lead.shape.wait.doubtful
    return lead, "blocked" if sure else "unclear", None


def job_of(graph: WaitGraph) -> Job:
    if graph.job is None:
        graph.job = Job(graph)
    return graph.job
