"""Gitea over HTTP, as the platform's own account. The token travels in a header, and nowhere else."""

import base64
import re
import time
from collections.abc import AsyncIterable, AsyncIterator, Collection
from itertools import count
from typing import Any

import httpx2

from desired_state.changes import one_line
from gateway.core.errors import Refusal
from gateway.forges.settings import ForgeSettings
from reconciler.egress.proxy import proxy_for, trusting
from reconciler.system.faults import PlatformFault

STATE_REPOSITORY = "state"
"""No app's repository can have this name, since theirs all have a hyphen."""

TIMEOUT_SECONDS = 10
STALL_SECONDS = 60
"""For a transfer, which Gitea checks in silence."""
JUST_NOW_SECONDS = 0.1
MOST_CONNECTIONS = 8
QUEUE_SECONDS = 30
PAGE_SIZE = 50
LONGEST_CAUSE = 300
ADVERTISED_REF = re.compile(r"([0-9a-f]{40}) (refs/[^\0\n^]+)[\0\n]")
ADVICE = {
    401: "Check INTERNAL_APP_GITEA_TOKEN.",
    403: "Check the token's scopes, and that its account owns the organisation.",
    404: "Check INTERNAL_APP_GITEA_URL and INTERNAL_APP_GITEA_ORG, and run `trueup init`.",
}


class GiteaFault(Refusal, PlatformFault):
    """A failure of Gitea. A caller gets it as a refusal, and the reconciler retries."""

    def __init__(self, message: str, code: str = "gitea_unreachable", **details: Any) -> None:
        super().__init__(code, message, **details)


class Gitea:
    def __init__(self, settings: ForgeSettings, url: str) -> None:
        self.settings = settings
        self.url = url
        self.organisation = settings.gitea_org
        self.proxy = proxy_for(settings, url)
        self._login: str | None = None
        self._answered_at = -JUST_NOW_SECONDS
        self._http = httpx2.AsyncClient(
            base_url=url,
            proxy=self.proxy,
            verify=trusting(settings.ca_file),
            trust_env=False,
            timeout=httpx2.Timeout(TIMEOUT_SECONDS, pool=QUEUE_SECONDS),
            limits=httpx2.Limits(max_connections=MOST_CONNECTIONS),
        )

    async def aclose(self) -> None:
        await self._http.aclose()

    @property
    def authorization(self) -> str:
        token = self.settings.gitea_token
        if token is None:
            raise GiteaFault(f"Repositories are kept at {self.url}. Set INTERNAL_APP_GITEA_TOKEN.")
        return "Basic " + base64.b64encode(f"x-access-token:{token.get_secret_value()}".encode()).decode()

    @property
    def has_just_answered(self) -> bool:
        return time.monotonic() - self._answered_at < JUST_NOW_SECONDS

    def web_url(self, repository: str) -> str:
        return f"{self.url}/{self.organisation}/{repository}"

    def api_path(self, repository: str) -> str:
        return f"/repos/{self.organisation}/{repository}"

    async def login(self) -> str:
        self._login = self._login or str((await self.call("GET", "/user"))["login"])
        return self._login

    async def call(self, method: str, path: str, body: object = None, *, unless: Collection[int] = ()) -> Any:
        """The answer's JSON, or None if its status is among `unless`."""
        response = await self.send(method, f"/api/v1{path}", json=body, unless=unless)
        return self.json_of(response) if response.is_success and response.content else None

    async def pages(self, path: str, **query: str) -> AsyncIterator[Any]:
        """Every item of a list. An admin can make pages smaller than we ask for."""
        received = 0
        for page in count(1):
            params = {**query, "page": page, "limit": PAGE_SIZE}
            response = await self.send("GET", f"/api/v1{path}", params=params)
            body = self.json_of(response)
            items = body["data"] if isinstance(body, dict) else body
            for item in items:
                yield item

            received += len(items)
            if not items or received >= int(response.headers.get("X-Total-Count", received + 1)):
                return

    async def refs(self, repository: str) -> dict[str, str] | None:
        """A repository's refs, or None if it is missing. Read from Git, since the API lags behind."""
        path = f"/{self.organisation}/{repository}.git/info/refs"
        response = await self.send("GET", path, params={"service": "git-upload-pack"}, unless=[404])
        if response.status_code == 404:
            return None
        if "x-git-upload-pack" not in response.headers.get("Content-Type", ""):
            raise self._not_gitea()
        return {ref: commit for commit, ref in ADVERTISED_REF.findall(response.text)}

    async def receive_pack(self, repository: str, request: AsyncIterable[bytes]) -> bytes:
        """Send a push in Git's protocol, and return the report."""
        path = f"/{self.organisation}/{repository}.git/git-receive-pack"
        kind = {"Content-Type": "application/x-git-receive-pack-request"}
        timeout = httpx2.Timeout(STALL_SECONDS, connect=TIMEOUT_SECONDS, pool=QUEUE_SECONDS)
        return (await self.send("POST", path, content=request, headers=kind, timeout=timeout)).content

    async def send(
        self, method: str, path: str, *, unless: Collection[int] = (), **options: Any
    ) -> httpx2.Response:
        headers = {"Authorization": self.authorization, **options.pop("headers", {})}
        try:
            response = await self._http.request(method, path, headers=headers, **options)
        except httpx2.HTTPError as error:
            cause = str(error) or type(error).__name__
            message = f"Gitea at {self.url} does not answer ({cause}). Apps keep running. Try again shortly."
            raise GiteaFault(message, cause=cause) from None

        status = response.status_code
        if response.is_success or status in unless:
            self._answered_at = time.monotonic()
            return response

        cause = cause_of(response)
        message = f"Gitea answered {method} {path} with {status} ({cause}). {ADVICE.get(status, '')}"
        raise GiteaFault(message.strip(), status=status, cause=cause)

    def json_of(self, response: httpx2.Response) -> Any:
        try:
            return response.json()
        except ValueError:
            raise self._not_gitea() from None

    def _not_gitea(self) -> GiteaFault:
        return GiteaFault(f"What answers at {self.url} is not Gitea. Check INTERNAL_APP_GITEA_URL.")


def cause_of(response: httpx2.Response) -> str:
    if response.headers.get("Content-Type", "").startswith("text/plain"):
        return one_line(response.text)[:LONGEST_CAUSE] or response.reason_phrase

    try:
        return one_line(response.json()["message"])[:LONGEST_CAUSE] or response.reason_phrase
    except (ValueError, KeyError, TypeError):
        return response.reason_phrase
