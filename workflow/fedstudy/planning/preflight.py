"""Choose which runs to try before any job starts, so that most mistakes show at once."""

from collections import defaultdict

from fedstudy.data.store import Dataset
from fedstudy.planning.expansion import Entry
from fedstudy.planning.isolation import in_child
from fedstudy.planning.jobs import Jobs
from fedstudy.planning.plan import Plan
from fedstudy.study.dataset_kinds import OFFICIAL
from fedstudy.study.fields import at


def try_plugins(plan: Plan, unfinished: list[Entry], *, may_download: bool) -> dict[str, str]:
    """Try each combination of plug-ins once. Returns the user's files that the trials imported."""
    jobs = Jobs(plan)
    sources: dict[str, str] = {}
    for entries in _groups(plan, unfinished):
        first = entries[0]
        source = jobs.datasets[plan.sources[first.dataset].key].source
        is_at_hand = source.kind not in OFFICIAL or Dataset.is_whole(plan.cache.dataset(source.key))
        if not (is_at_hand or may_download):
            continue
        runs = [(entry, plan.runs[entry.run]) for entry in entries]
        spec = runs[0][1]
        arguments = (plan.layout, source, runs)
        if spec.model.is_plugin:
            with at("datasets", first.dataset, "model"):
                in_child("fedstudy.planning.trials:try_model", *arguments)
        own_code = [one for one in spec.components if one.is_plugin or one is spec.client]
        is_attack_alone = own_code == [spec.attack]
        with at("attacks", first.attack) if is_attack_alone else at("strategies", first.strategy):
            sources |= in_child("fedstudy.planning.trials:try_run", *arguments)
    return sources


def _groups(plan: Plan, entries: list[Entry]) -> list[list[Entry]]:
    """The entries with a plug-in or any `client`, in groups for which one trial is enough."""
    groups: dict[tuple[object, ...], list[Entry]] = defaultdict(list)
    for entry in entries:
        spec = plan.runs[entry.run]
        if spec.client or any(component.is_plugin for component in spec.components):
            # With a plug-in model alone, built-in strategies differ only in whether they clip.
            has_own_method = spec.client or spec.compression or spec.strategy.is_plugin
            clips = plan.study.strategies[entry.strategy].clips
            strategy = entry.strategy if has_own_method else clips
            attack = entry.attack if spec.attack and spec.attack.is_plugin else None
            groups[entry.dataset, spec.model.key, strategy, attack].append(entry)
    return list(groups.values())
