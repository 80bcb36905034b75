"""Proposals as Gitea's pull requests.

The platform's account is the author of those that employees ask for, so Gitea would let anyone merge
their own. Their required status therefore never passes: an approving review from someone else makes
the platform commit the change itself.
"""

import asyncio
from typing import Any

from desired_state.snapshot import Snapshot
from gateway.core.actor import Actor
from gateway.core.errors import Refusal
from gateway.core.state import State
from gateway.forges.gitea.client import STATE_REPOSITORY, Gitea
from gateway.forges.gitea.mirror import Mirror
from gateway.forges.gitea.pulls import PLAN_CONTEXT, CommitStatus, PullRequests
from gateway.forges.gitea.transfer import Transfers
from gateway.identity.accounts import actor_for
from gateway.proposals.check import ChangeCheck, CheckResult
from gateway.proposals.effects import digest, plan_of
from gateway.proposals.gitea_people import GiteaPeople
from gateway.proposals.host import Decision
from gateway.proposals.models import ProposalRow
from gateway.proposals.settings import ProposalSettings
from gateway.proposals.wording import comment_on
from reconciler.ledger import trailers

PLAN_MARKER = "<!-- trueup:proposal -->"
UNCOUNTED_MARKER = "<!-- trueup:uncounted:{} -->"
OUTCOME_MARKER = "<!-- trueup:outcome -->"
INSTRUCTIONS = (
    "To grant this, submit a review that approves, and Trueup merges it. "
    "To refuse, request changes or close it. Pushes to apps do not affect it."
)
UNKNOWN_USER = "Show the employee's email in that account's profile, or name it in INTERNAL_APP_GITEA_USERS."
LONGEST_TITLE = 200


class PullRequestHost:
    def __init__(self, settings: ProposalSettings, gitea: Gitea, state: State, check: ChangeCheck) -> None:
        assert isinstance(state.origin, Mirror)
        self._people = GiteaPeople(settings, gitea)
        self._gitea = gitea
        self._state = state
        self._mirror = state.origin
        self._check = check
        self._pulls = PullRequests(gitea)
        self._transfers = Transfers(gitea)
        self._path = gitea.api_path(STATE_REPOSITORY)

    async def handmade(self) -> list[int]:
        return [pull.number for pull in await self._pulls.list_handmade()]

    async def poll(self, row: ProposalRow) -> Decision | None:
        if row.pull_number is None:
            return None

        pull = await self._gitea.call("GET", f"{self._path}/pulls/{row.pull_number}", unless=[404])
        if pull and pull["merged"]:
            await self._follow_main()
            return Decision("merged", await self._employee(pull["merged_by"]), "", pull["merge_commit_sha"])
        if pull is None or pull["state"] == "closed" or pull["base"]["ref"] != "main":
            return Decision("closed")

        if row.is_handmade:
            await self._describe(row, pull)
        elif pull["head"]["sha"] != row.commit:
            # Someone has pushed to the branch, which now shows what would not be merged.
            row.shown = pull["head"]["sha"]
        else:
            return await self._review_of(row)
        return None

    async def is_merging(self, row: ProposalRow, main: Snapshot) -> bool:
        """Gitea updates main before it records who merged, and never does if we close the pull request."""
        if row.pull_number is None:
            return False
        return await asyncio.to_thread(self._mirror.repository.is_ancestor, str(row.commit), main.commit)

    async def show(self, row: ProposalRow) -> None:
        ref, commit = f"refs/heads/{row.branch}", str(row.commit)
        current = await self._gitea.refs(STATE_REPOSITORY) or {}
        await self._transfers.push(self._mirror.repository.path, STATE_REPOSITORY, {ref: commit}, current)

        title = f"Grant {row.title}"[:LONGEST_TITLE]
        # An earlier try may have lost only its answer.
        opened = [pull for pull in await self._pulls.list_open() if pull.branch == row.branch]
        if opened:
            pull = opened[0]
            await self._gitea.call("PATCH", f"{self._path}/pulls/{pull.number}", {"title": title})
        else:
            pull = await self._pulls.open(commit, branch=row.branch, title=title, body=INSTRUCTIONS)
        row.pull_number, row.url = pull.number, pull.url

        lines = (*row.plan, f"Asked by {row.author or row.author_name}. {row.reason}")
        await self._pulls.set_comment(pull.number, PLAN_MARKER, comment_on(CheckResult(others=lines)))
        reviewer = f"someone other than {row.author}" if row.author else "an admin"
        waiting = CommitStatus("pending", f"Needs an approving review by {reviewer}.")
        await self._pulls.set_status(commit, PLAN_CONTEXT, waiting, pull.url)

    async def merge(self, row: ProposalRow, approver: Actor) -> str | None:
        assert row.pull_number is not None
        if row.author is None:
            message = f"It is not known who {row.author_name} in Gitea is, so it may be you. {UNKNOWN_USER}"
            raise Refusal("forbidden", message)

        head = str(row.commit)
        await self._pulls.review(row.pull_number, head, "APPROVED", f"Approved by `{approver.employee}`.")
        pull = await self._pulls.merge(row.pull_number, head, f"{trailers.ACTOR}: {approver.employee}")
        await self._follow_main()
        return pull.merge_commit

    async def remove(self, row: ProposalRow) -> None:
        if (number := row.pull_number) is not None:
            await self._close(number, row)
        if not row.is_handmade:
            await self._gitea.call("DELETE", f"{self._path}/branches/{row.branch}", unless=[404])

    async def _close(self, number: int, row: ProposalRow) -> None:
        pull = await self._gitea.call("GET", f"{self._path}/pulls/{number}", unless=[404])
        if pull is None:
            return

        outcome = row.status.capitalize() + (f" by `{row.decided_by}`." if row.decided_by else ".")
        await self._pulls.set_comment(number, OUTCOME_MARKER, outcome)
        if pull["state"] == "open" and not (row.merged_as and await self._mark_merged(number, row.merged_as)):
            await self._pulls.close(number)

    async def _mark_merged(self, number: int, commit: str) -> bool:
        """False if the repository's settings do not allow it."""
        marking = {"Do": "manually-merged", "MergeCommitID": commit}
        path = f"/api/v1{self._path}/pulls/{number}/merge"
        return (await self._gitea.send("POST", path, json=marking, unless=[405, 409])).is_success

    async def _follow_main(self) -> None:
        await self._mirror.pull()
        await self._state.refresh()

    async def _describe(self, row: ProposalRow, pull: Any) -> None:
        author, head, main = await self._employee(pull["user"]), pull["head"]["sha"], self._state.snapshot
        row.author = author.employee if author else None
        row.author_name = author.name if author else pull["user"]["login"]
        row.title, row.reason, row.url = pull["title"], pull["body"], pull["html_url"]

        if (row.base, row.commit) != (main.commit, head) or row.problems:
            await self._mirror.fetch(head)
            result = await self._check.of_merge(main, head)
            row.base, row.commit, row.shown = main.commit, head, head
            row.plan, row.problems = plan_of(result), [str(problem) for problem in result.problems]
            row.revision = digest(head, row.plan)

    async def _review_of(self, row: ProposalRow) -> Decision | None:
        """The decision in the official reviews: the latest by each person with write access."""
        assert row.pull_number is not None
        reviews = [
            each
            async for each in self._gitea.pages(f"{self._path}/pulls/{row.pull_number}/reviews")
            if each["official"] and not each["dismissed"] and each["commit_id"] == row.commit
        ]

        for state in ("REQUEST_CHANGES", "APPROVED"):
            for review in (each for each in reviews if each["state"] == state):
                by = await self._employee(review["user"])
                if by and by.employee != row.author:
                    return Decision("approve" if state == "APPROVED" else "reject", by, review["body"])

                why = "Nobody decides their own request." if by else UNKNOWN_USER
                note = f"The review by `{review['user']['login']}` does not count. {why}"
                await self._pulls.set_comment(row.pull_number, UNCOUNTED_MARKER.format(review["id"]), note)
        return None

    async def _employee(self, user: Any) -> Actor | None:
        """The active employee behind a Gitea account. Write access there makes them an admin."""
        employees = self._state.snapshot.employees
        slug = await self._people.slug_of(user, employees)
        if slug is None or employees[slug].disabled:
            return None
        return actor_for(slug, employees[slug], admin=True)
