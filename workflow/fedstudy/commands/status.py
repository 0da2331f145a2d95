"""`fedstudy status`: each run by its labels, with its round, latest score and time left."""

from fedstudy.commands.finding import Found
from fedstudy.planning.jobs import Jobs, RunJob
from fedstudy.render.formats.widths import in_columns
from fedstudy.running.jobs import SO_FAR
from fedstudy.scheduling.watch import Outlook, RunState, Watch

HEADINGS = ("Run", "State", "Round", "Score", "Time left", "")


def status_text(found: Found) -> str:
    plan, began = found.plan, found.began
    watch = Watch(Jobs(plan), began)
    outlook = Outlook(watch.runs(), began)
    lines = in_columns([HEADINGS, *(_row(run, outlook) for run in outlook.runs)])
    for path, status in watch.statuses().items():
        is_active = status.state == "running" and began
        is_other_rule = path.parent.name not in (RunJob.rule, SO_FAR)
        if is_other_rule and (is_active or status.state == "failed"):
            lines.append(f"{status.title}: {status.state}. {status.message}".rstrip())
    state = "is running" if began else "is not running"
    return "\n".join([*lines, "", f"{plan.layout.folder} {state}: {outlook.line()}."])


def _row(run: RunState, outlook: Outlook) -> tuple[str, ...]:
    status = run.status
    state = "to do" if status.state == "waiting" else status.state
    rounds = f"{status.round}/{run.job.spec.rounds}"
    labels = " / ".join(run.entry.words())
    return labels, state, rounds, run.score, outlook.time_left(run), status.message
