"""One app, as `apps/<employee>/<app>.yaml` describes it."""

import hashlib
from collections import Counter
from datetime import timedelta
from functools import lru_cache
from typing import Annotated
from uuid import UUID, uuid5

from pydantic import Field, ValidationInfo, field_validator

from desired_state import fields
from desired_state.connection import ConnectionNames
from desired_state.declarations import Argument, Declared, declared_fields
from desired_state.egress import Grants
from desired_state.env import Env, EnvKeys
from desired_state.grants import uncovered
from desired_state.model import Document, Model
from desired_state.names import AppName
from desired_state.quantities import Cpu, DiskSpace, Duration, Memory, Moment
from desired_state.registries import Image

# Data and secrets follow the id, so this must never change.
DERIVED_IDS = UUID("5d0c7f0e-3b1a-4c6e-9f52-7a8e1d24b6c3")
MOST_REPLICAS = 32
COMMIT_DIGITS = 40
ENDED = ("destroyed", "purged")


class Source(Model):
    commit: fields.CommitId
    """The commit of the app's own repository to run. It may be abbreviated."""
    app: fields.AppId | None = None
    """For a preview: the id of the app whose repository, settings and variables it has."""


class Resources(Model):
    memory: Annotated[Memory | None, Argument("Such as `512Mi`.")] = None
    """The most memory that the app may use."""
    cpu: Annotated[Cpu | None, Argument("Cores.", float)] = None
    """The most cores that the app may use."""
    disk: Annotated[
        DiskSpace | None, Declared("resize", "owner within limits"), Argument("Such as `2Gi`.")
    ] = None
    """The most that the app may keep on disk. It never gets more than a quarter of the disk."""


class Health(Model):
    path: Annotated[
        fields.HealthPath | None, Argument("A path that must answer 2xx before a new version goes live.")
    ] = None
    """A path that must answer 2xx. Without it, any answer below 500 is healthy."""
    start_timeout: Annotated[
        Duration | None, Argument("How long the app may take to answer as it starts, such as `90s`.")
    ] = None
    """How long it may take to answer. Absent: a minute, or less while visitors wait for a new version."""


class Job(Model):
    name: fields.JobName
    """Unique within the app."""
    schedule: Annotated[
        fields.Schedule, Argument("Five crontab fields, such as `0 9 * * 1-5` for nine o'clock on weekdays.")
    ]
    """As in crontab: minute, hour, day of the month, month, day of the week (0 or 7 is Sunday)."""
    timezone: Annotated[fields.TimeZone | None, Argument("Such as `Asia/Shanghai`.")] = None
    """The zone of the schedule, such as Asia/Shanghai. The platform's by default."""
    run: Annotated[fields.Command, Argument("A shell command, such as `node remind.js`.")]
    """The command, run with the app's code, env and data."""
    timeout: Annotated[Duration, Argument("Such as `30m`. Ten minutes by default.")] = timedelta(minutes=10)
    """A run that takes longer is stopped."""


class AppSpec(Document):
    """An app that Trueup runs."""

    never_blank = frozenset({"access", "state"})

    id: Annotated[fields.AppId | None, Declared("redeploy", "admin", "create", danger=lambda *_: True)] = None
    """A UUID. Data and sealed values follow it. Without one, it derives from the file's name."""
    display_name: Annotated[fields.Line | None, Declared("none", "owner")] = None
    """The name that people see."""
    description: Annotated[
        fields.Line | None,
        Declared("none", "owner"),
        Argument("One sentence on what it is for. Those who can open it see it on their home page."),
    ] = None
    """What it is for, in one line. Those who can open it see it on their home page."""
    owner: Annotated[fields.EmployeeSlug | None, Declared("route", "admin", "transfer")] = None
    """The employee who owns the app after a transfer. The folder's employee by default."""
    maintainers: Annotated[
        fields.Maintainers,
        Declared("route", "owner"),
        Argument(
            "All who may deploy and configure it besides its owner: emails, user names and group:<name>s. "
            "Tell the user first that whoever can deploy can reach the app's secrets.",
            list[str],
        ),
    ] = ()
    """User names and `group:<name>`s that may deploy and configure it, and so can reach its secrets."""
    offered_to: Annotated[fields.EmployeeSlug | None, Declared("none", "owner", "offer")] = None
    """The employee who becomes its owner by accepting."""
    redirect_from: Annotated[fields.Labels, Declared("route", "admin")] = ()
    """Its former addresses, such as `ada-notes`. Each leads here while no app has it."""
    runtime: Annotated[fields.Runtime, Declared("rebuild", "owner", "push")]
    """`node` and `python` run a server, and `container` a Dockerfile or an image. `static` serves files."""
    state: Annotated[
        fields.AppState,
        Declared("lifecycle", "owner within limits", "destroy", danger=lambda _, new: new in ENDED),
    ] = "running"
    """`disabled` and `destroyed` stop the app and keep its data; `purged` deletes the data."""
    state_reason: Annotated[fields.Paragraph | None, Declared("none", "owner", "destroy")] = None
    """Why the app is in this state."""
    state_since: Annotated[Moment | None, Declared("none", "owner", "destroy")] = None
    """When the app entered this state."""
    archived: Annotated[fields.Flag, Declared("none", "admin", "archive")] = False
    """A disabled app was put away as unused, and shows as archived at once."""
    source: Annotated[Source | None, Declared("rebuild", "owner", "push")] = None
    """The code to run. Absent until the first push."""
    image: Annotated[
        Image | None,
        Declared("rebuild", "owner within limits", danger=lambda _, new: new),
        Argument("A ready image to run in place of pushed code. Needs an admin."),
    ] = None
    """A ready image to run in place of `source`, with its digest."""
    root: Annotated[
        fields.Folder | None,
        Declared("rebuild", "owner"),
        Argument("The repository's folder that holds the app."),
    ] = None
    """The folder of the repository that holds the app. Absent: it is recognised."""
    build: Annotated[
        fields.Command | None,
        Declared("rebuild", "owner"),
        Argument("A shell command, run after the install."),
    ] = None
    """The shell command that builds the app, after the install. Absent: it is recognised."""
    start: Annotated[
        fields.Command | None,
        Declared("rebuild", "owner"),
        Argument("The shell command that runs the server."),
    ] = None
    """The shell command that runs the server. Absent: it is recognised."""
    build_env: Annotated[
        EnvKeys,
        Declared("rebuild", "owner"),
        Argument("More variables that the build may see. It may publish their values in pages.", list[str]),
    ] = ()
    """Variables that the build may see besides the public ones. It may write them into pages."""
    env: Annotated[Env, Declared("redeploy", "owner", "env")] = Field(default_factory=dict)
    """Environment variables: text exactly as typed, or `{sealed: ...}`."""
    preview_env: Annotated[Env, Declared("none", "owner", "env")] = Field(default_factory=dict)
    """Variables that the app's previews get in place of those in `env`."""
    access: Annotated[
        fields.Access | None,
        Declared("route", "owner within limits", danger=lambda _, new: new == "public"),
        Argument(
            "The whole company, the owner alone, these emails and group:<name>s, or anyone (needs an admin).",
            fields.Audience | list[str],
        ),
    ] = None
    """Who can open the app: company, owner, public, or a list of emails and `group:<name>`s."""
    public_paths: Annotated[
        fields.PublicPaths,
        Declared("route", "owner within limits", danger=lambda old, new: set(new) - set(old)),
        Argument(
            "Paths that other systems may call without signing in, such as `/hooks/*`. Needs an admin.",
            list[str],
        ),
    ] = ()
    """Paths open without sign-in: exact, or ending in /*."""
    egress: Annotated[
        Grants,
        Declared("filter", "owner within limits", danger=lambda old, new: uncovered(new, by=old)),
        Argument(
            "All the hosts that it needs a grant for, such as `erp.corp.example:5432`. Needs an admin.",
            list[str],
        ),
    ] = ()
    """Closed hosts that the app, its jobs and its builds may call: host:port, *.domain or addresses."""
    connections: Annotated[
        ConnectionNames,
        Declared("redeploy", "owner within limits", danger=lambda old, new: set(new) - set(old)),
        Argument("All the company services that it calls, by their names in deploy_prepare.", list[str]),
    ] = ()
    """The services in `connections/` that it may call."""
    database: Annotated[
        fields.Database | None,
        Declared("redeploy", "owner"),
        Argument("`postgres` gives the app a database of its own, at DATABASE_URL."),
    ] = None
    """`postgres` gives the app a database of its own. Removing the line keeps its data."""
    resources: Annotated[Resources, Declared("redeploy", "owner within limits")] = Resources()
    """Limits on the running app."""
    stateless: Annotated[bool, Declared("redeploy", "admin", danger=lambda _, new: new)] = False
    """The app keeps nothing on disk: it has no DATA_DIR, and several copies of it may run at once."""
    replicas: Annotated[int, Declared("redeploy", "admin")] = Field(default=1, ge=1, le=MOST_REPLICAS)
    """How many copies of a stateless app a swarm runs, each with these resources. One host runs one."""
    health: Annotated[Health, Declared("redeploy", "owner")] = Health()
    """How a new version shows that it works."""
    sleep_after: Annotated[
        Duration | None,
        Declared("schedule", "owner"),
        Argument(
            "Stop the app when nobody has visited for this long, such as `30m`. Its own timers stop too."
        ),
    ] = None
    """Stop the app when it has been idle this long; a request wakes it. Absent: it never sleeps."""
    jobs: Annotated[
        tuple[Job, ...],
        Declared("schedule", "owner within limits"),
        Argument("All of the app's scheduled jobs: this replaces the list.", list[Job]),
    ] = Field(default=(), max_length=100)
    """Commands that run on a schedule."""
    restarted_at: Annotated[Moment | None, Declared("redeploy", "owner", "restart")] = None
    """Changing this restarts the app."""
    node_image: Annotated[fields.Image | None, Declared("rebuild", "admin")] = None
    """The base image. The platform's by default."""
    image_digests: Annotated[dict[fields.ImageTag, fields.Digest], Declared("rebuild", "admin")] = Field(
        default_factory=dict
    )
    """What base images' tags stand for in this app. Roll-outs write it. The platform's by default."""

    @property
    def is_preview(self) -> bool:
        return self.source is not None and self.source.app is not None

    @property
    def revision(self) -> str | None:
        """What is to run: a commit, or as many digits of an image's digest. None until there is either."""
        if self.image:
            digest = self.image.partition("@sha256:")[2] or hashlib.sha256(self.image.encode()).hexdigest()
            return digest[:COMMIT_DIGITS]
        return self.source.commit if self.source else None

    @field_validator("replicas")
    @classmethod
    def _require_stateless(cls, replicas: int, others: ValidationInfo) -> int:
        if replicas > 1 and others.data.get("stateless") is False:
            raise ValueError(
                "copies of an app cannot share its data; if it keeps none, add `stateless: true`"
            )
        return replicas

    @field_validator("jobs")
    @classmethod
    def _require_unique_names(cls, jobs: tuple[Job, ...]) -> tuple[Job, ...]:
        for name, count in Counter(job.name for job in jobs).items():
            if count > 1:
                raise ValueError(f"{count} jobs are named {name!r}; give each its own name")
        return jobs


FIELDS = tuple(declared_fields(AppSpec))


class App(Model):
    name: AppName
    spec: AppSpec

    @property
    def id(self) -> str:
        return self.spec.id or derived_id(self.name)

    @property
    def owner(self) -> str:
        return self.spec.owner or self.name.employee

    @property
    def main_id(self) -> str:
        """Its own id or, for a preview, its app's. Secrets are sealed for this one."""
        return (self.spec.source and self.spec.source.app) or self.id

    @property
    def main_name(self) -> AppName:
        """Its own name or, for a preview, its app's. The repository has this one."""
        parts = self.name.as_preview if self.spec.is_preview else None
        return parts[0] if parts else self.name


@lru_cache(2**15)
def derived_id(name: AppName) -> str:
    return str(uuid5(DERIVED_IDS, str(name)))
