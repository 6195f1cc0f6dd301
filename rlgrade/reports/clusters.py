"""Groups the submissions that fail in the same way, whether or not the catalogue names the mistake."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from rlgrade.model.overview import StaffNotes, Symptom
from rlgrade.model.results import Result

_MAX_SOURCE_LINES = 3


@dataclass(frozen=True)
class MistakeGroup:
    """The submissions that make one mistake from the catalogue."""

    id: str
    advice: str
    item: str
    members: dict[str, Result] = field(default_factory=dict)


@dataclass(frozen=True)
class FailureCluster:
    """Submissions that fail one check with the same results, or whose training has the same first finding."""

    members: list[Result]
    symptoms: list[Symptom]  # One for each member.

    @property
    def symptom(self) -> Symptom:
        return self.symptoms[0]

    @property
    def name(self) -> str:
        return self.symptom.group

    @property
    def advice(self) -> str:
        mistakes = (mistake for item in self.members[0].items for mistake in item.mistakes)
        return next((mistake.advice for mistake in mistakes if mistake.id == self.name), "")

    @property
    def source_lines(self) -> list[str]:
        return list(dict.fromkeys(symptom.line for symptom in self.symptoms if symptom.line))[:_MAX_SOURCE_LINES]


def group_by_mistake(results: Sequence[Result], notes: Mapping[str, StaffNotes]) -> list[MistakeGroup]:
    """Group `results` by catalogue mistake, largest group first. Advice on a cluster in `notes` is excluded."""
    groups: dict[str, MistakeGroup] = {}
    for result in results:
        cluster_names = {symptom.group for symptom in notes[result.id].symptoms}
        for item in result.items:
            for mistake in item.mistakes:
                if mistake.id not in cluster_names:
                    group = groups.setdefault(mistake.id, MistakeGroup(mistake.id, mistake.advice, item.id))
                    group.members[result.id] = result
    return sorted(groups.values(), key=lambda group: -len(group.members))


def find_failure_clusters(results: Sequence[Result], notes: Mapping[str, StaffNotes]) -> list[FailureCluster]:
    """Cluster `results` by the symptoms in `notes`. Return those with advice or several members, largest first."""
    clusters: dict[str, FailureCluster] = defaultdict(lambda: FailureCluster([], []))
    for result in results:
        for symptom in notes[result.id].symptoms:
            clusters[symptom.group].members.append(result)
            clusters[symptom.group].symptoms.append(symptom)
    selected = []
    members_by_key: dict[str, list[set[str]]] = defaultdict(list)  # Of the selected clusters, by item and by detail.
    for cluster in sorted(clusters.values(), key=lambda cluster: (-len(cluster.members), not cluster.advice)):
        member_ids, keys = {result.id for result in cluster.members}, (cluster.symptom.item, cluster.symptom.detail)
        # One fault often fails several checks of an item, or every check with the same error.
        is_repeat = any(member_ids <= earlier_ids for key in keys for earlier_ids in members_by_key[key])
        if cluster.advice or (len(member_ids) > 1 and not is_repeat):
            selected.append(cluster)
            for key in keys:
                members_by_key[key].append(member_ids)
    return selected
