"""Pull requests against the state repository's main branch, and the statuses of its commits."""

import asyncio
import time
from dataclasses import dataclass
from typing import Any, Literal

import httpx2

from gateway.core.errors import Refusal
from gateway.forges.gitea.client import STATE_REPOSITORY, Gitea, cause_of
from gateway.forges.gitea.transfer import Transfers

PLAN_CONTEXT = "trueup/plan"
ROLLOUT_CONTEXT = "trueup/rollout"
LONGEST_DESCRIPTION = 250
MERGE_SECONDS = 15
MERGE_PAUSE_SECONDS = 0.25
TRANSIENT_ERRORS = ("try again later", "merge push out of date")
"""Gitea is working out whether it can merge, as after every move of main; or main moved meanwhile."""

ReviewEvent = Literal["APPROVED", "REQUEST_CHANGES", "COMMENT"]


@dataclass(frozen=True, slots=True, kw_only=True)
class PullRequest:
    number: int
    title: str
    body: str
    author: str
    branch: str
    head: str
    url: str
    state: Literal["open", "closed", "merged"]
    merge_commit: str | None


@dataclass(frozen=True, slots=True)
class CommitStatus:
    state: Literal["pending", "success", "failure"]
    description: str


class PullRequests:
    """The state repository's pull requests. What Gitea rejects is a `conflict`, with its reason."""

    def __init__(self, gitea: Gitea) -> None:
        self._gitea = gitea
        self._path = gitea.api_path(STATE_REPOSITORY)
        self._transfers = Transfers(gitea)

    async def list_open(self) -> list[PullRequest]:
        pages = self._gitea.pages(f"{self._path}/pulls", state="open", sort="oldest")
        return [_pull_request(each) async for each in pages if each and each["base"]["ref"] == "main"]

    async def list_handmade(self) -> list[PullRequest]:
        """The open pull requests that people made, without those that the platform made for them."""
        ours = await self._gitea.login()
        return [pull for pull in await self.list_open() if pull.author != ours]

    async def get(self, number: int) -> PullRequest:
        return _pull_request((await self._ask("GET", f"pulls/{number}")).json())

    async def open(self, commit: str, *, branch: str, title: str, body: str = "") -> PullRequest:
        """Propose a commit that the mirror has, such as a `StateRepository.draft`, on a new branch."""
        ref = f"refs/heads/{branch}"
        current = await self._gitea.refs(STATE_REPOSITORY) or {}
        existing = current.get(ref)
        if existing is None:
            mirror = self._gitea.settings.home.state_repository
            await self._transfers.push(mirror, STATE_REPOSITORY, {ref: commit}, current)
        elif existing != commit:
            raise Refusal("conflict", f"The branch {branch} exists already.")

        wanted = {"base": "main", "head": branch, "title": title, "body": body}
        return _pull_request((await self._ask("POST", "pulls", wanted)).json())

    async def review(self, number: int, head: str, event: ReviewEvent, body: str) -> None:
        """Add a review. On the platform's own pull requests, Gitea accepts only `COMMENT` from it."""
        review = {"commit_id": head, "event": event, "body": body}
        await self._ask("POST", f"pulls/{number}/reviews", review)

    async def merge(self, number: int, head: str, message: str = "") -> PullRequest:
        """Merge, provided that `head`, which the approver saw, is still its head and checks passed."""
        merge = {"Do": "merge", "head_commit_id": head, "MergeMessageField": message}
        deadline = time.monotonic() + MERGE_SECONDS
        while True:
            try:
                await self._ask("POST", f"pulls/{number}/merge", merge | {"delete_branch_after_merge": True})
                return await self.get(number)
            except Refusal as refusal:
                if time.monotonic() > deadline or not refusal.message.endswith(TRANSIENT_ERRORS):
                    raise
            await asyncio.sleep(MERGE_PAUSE_SECONDS)

    async def close(self, number: int) -> None:
        await self._ask("PATCH", f"pulls/{number}", {"state": "closed"})

    async def set_comment(self, number: int, marker: str, text: str) -> None:
        """Write or rewrite the platform's one comment that begins with `marker`."""
        login, body = await self._gitea.login(), f"{marker}\n{text}"
        comments = await self._gitea.call("GET", f"{self._path}/issues/{number}/comments")
        ours = [
            each for each in comments if each["user"]["login"] == login and each["body"].startswith(marker)
        ]

        if not ours:
            await self._ask("POST", f"issues/{number}/comments", {"body": body})
        elif ours[0]["body"] != body:
            await self._ask("PATCH", f"issues/comments/{ours[0]['id']}", {"body": body})

    async def set_status(self, commit: str, context: str, status: CommitStatus, url: str = "") -> None:
        """Set a commit's status, unless it is set already: Gitea stores every one that it is sent."""
        wanted = {"context": context, "description": status.description[:LONGEST_DESCRIPTION].strip()}
        combined = await self._gitea.call("GET", f"{self._path}/commits/{commit}/status")
        shown = (wanted | {"status": status.state}).items()
        if not any(shown <= each.items() for each in combined["statuses"] or ()):
            await self._ask("POST", f"statuses/{commit}", wanted | {"state": status.state, "target_url": url})

    async def _ask(self, method: str, path: str, body: object = None) -> httpx2.Response:
        response = await self._gitea.send(
            method, f"/api/v1{self._path}/{path}", json=body, unless=[404, 405, 409, 412, 422]
        )
        if not response.is_success:
            code = "not_found" if response.status_code == 404 else "conflict"
            raise Refusal(code, f"Gitea refused: {cause_of(response)}")
        return response


def _pull_request(body: Any) -> PullRequest:
    return PullRequest(
        number=body["number"],
        title=body["title"],
        body=body["body"],
        author=body["user"]["login"],
        branch=body["head"]["ref"],
        head=body["head"]["sha"],
        url=body["html_url"],
        state="merged" if body["merged"] else body["state"],
        merge_commit=body["merge_commit_sha"],
    )
