"""What a push asks for, whether that is allowed, and how the pusher is told."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from gateway.core.errors import Refusal
from gateway.forges.contract import BRANCH, PREVIEW_BRANCHES, Update
from gateway.forges.wire import DATA_BAND, FLUSH, NO_COMMIT, explain, on_band, packet, remarks

CAPABILITIES = "report-status delete-refs side-band-64k quiet atomic ofs-delta object-format=sha1"
COMMAND = re.compile(r"([0-9a-f]{40}|[0-9a-f]{64}) ([0-9a-f]{40}|[0-9a-f]{64}) (\S{1,1024})")
DEPLOY_COMMAND = "git push <url> HEAD:main"


def advertisement(branches: Mapping[str, str]) -> bytes:
    lines = [f"{tip} {ref}" for ref, tip in sorted(branches.items())] or [f"{NO_COMMIT} capabilities^{{}}"]
    lines[0] += f"\0{CAPABILITIES}"
    return b"".join(packet(f"{line}\n".encode()) for line in lines) + FLUSH


@dataclass(frozen=True, slots=True)
class PushRequest:
    updates: tuple[Update, ...]
    capabilities: frozenset[str]
    shallow: bool

    @classmethod
    def parse(cls, lines: Sequence[str]) -> Self:
        commands = [line.partition("\0") for line in lines if not line.startswith("shallow ")]
        updates = []
        for command, _, _ in commands:
            if not (match := COMMAND.fullmatch(command)):
                raise Refusal("invalid_request", "The body is not a Git push.")
            old, new = (commit if commit.strip("0") else None for commit in match.group(1, 2))
            updates.append(Update(old, new, match[3]))

        capabilities = frozenset(commands[0][2].split() if commands else ())
        return cls(tuple(updates), capabilities, shallow=len(commands) < len(lines))

    def check(self) -> None:
        """Refuse all of the push for one bad update, so that a failed push never deploys."""
        for update in self.updates:
            if fault := _fault_of(update):
                raise Refusal("invalid_request", fault)

    def accepted(self, lines: Sequence[str]) -> bytes:
        return self._report([f"ok {update.ref}" for update in self.updates], lines)

    def refused(self, refusal: Refusal) -> bytes:
        results = [f"ng {update.ref} {refusal.code}" for update in self.updates]
        return self._report(results, [explain(refusal)])

    def _report(self, results: Sequence[str], lines: Sequence[str]) -> bytes:
        status = b"".join(packet(f"{line}\n".encode()) for line in ["unpack ok", *results]) + FLUSH
        if "side-band-64k" not in self.capabilities:
            return status
        return remarks(lines) + on_band(DATA_BAND, status) + FLUSH


def _fault_of(update: Update) -> str | None:
    if update.ref.startswith(PREVIEW_BRANCHES) and not update.preview:
        words = re.findall(r"[a-z0-9]+", update.ref.removeprefix(PREVIEW_BRANCHES).lower())
        return (
            "A preview's name has up to 30 lower-case letters and digits, joined by single hyphens.\n"
            f"Run: git push <url> HEAD:preview/{'-'.join(words)[:30].strip('-') or 'test'}"
        )
    if update.ref != BRANCH and not update.preview:
        return (
            f"Only main and preview/<name> are deployed, so {update.ref} was refused and nothing changed.\n"
            f"Run: {DEPLOY_COMMAND}" + (" --no-follow-tags" if update.ref.startswith("refs/tags/") else "")
        )
    if update.ref == BRANCH and update.new is None:
        return (
            "The branch main cannot be deleted. To take the app down, call destroy.\n"
            f"To deploy, run: {DEPLOY_COMMAND}"
        )
    if update.new and len(update.new) != len(NO_COMMIT):
        return (
            "SHA-256 repositories are not supported. Commit the files in a new repository made by "
            f"`git init --object-format=sha1`, then run: {DEPLOY_COMMAND}"
        )
    return None
