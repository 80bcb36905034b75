"""Git's packet lines, as gitprotocol-common(5) and gitprotocol-pack(5) describe them."""

import re
from collections.abc import AsyncIterator, Iterable, Iterator

from gateway.core.errors import Refusal

FLUSH = b"0000"
PACKET_LENGTH = rb"(?!000[0-4])[0-9a-f]{4}"
NO_COMMIT = "0" * 40
DATA_BAND = b"\1"
MESSAGE_BAND = b"\2"
BAND_BYTES = 65515


def packet(data: bytes) -> bytes:
    return b"%04x" % (len(data) + 4) + data


def packets_in(data: bytes) -> Iterator[bytes]:
    """Up to the first flush, or to what is not a packet."""
    start = 0
    while re.fullmatch(PACKET_LENGTH, header := data[start : start + 4]):
        yield data[start + 4 : start + int(header, 16)]
        start += int(header, 16)


def on_band(band: bytes, data: bytes) -> bytes:
    starts = range(0, len(data), BAND_BYTES)
    return b"".join(packet(band + data[start : start + BAND_BYTES]) for start in starts)


def printable(text: str) -> str:
    """Replace control characters, so that text from a repository cannot control a terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", text)


def remarks(lines: Iterable[str]) -> bytes:
    """Encode lines for Git to show after `remote:`."""
    text = "".join(f"{printable(line)}\n" for line in lines)
    return on_band(MESSAGE_BAND, text.encode(errors="replace"))


def explain(refusal: Refusal) -> str:
    trace = f" traceId: {refusal.details['traceId']}" if "traceId" in refusal.details else ""
    return printable(f"{refusal.code}: {refusal.message}{trace}")


class PacketReader:
    def __init__(self, body: AsyncIterator[bytes]) -> None:
        self._body = body
        self._buffer = bytearray()

    async def section(self, most_bytes: int) -> list[str]:
        """The lines up to the next flush."""
        lines = []
        while (header := await self._take(4)) != FLUSH:
            if not re.fullmatch(PACKET_LENGTH, header):
                raise Refusal("invalid_request", "The body is not in Git's protocol.")

            length = int(header, 16)
            most_bytes -= length
            if most_bytes < 0:
                raise Refusal("payload_too_large", "The push names too many refs. Push main alone.")
            lines.append((await self._take(length - 4)).decode(errors="replace").removesuffix("\n"))
        return lines

    async def rest(self) -> AsyncIterator[bytes]:
        yield bytes(self._buffer)
        async for chunk in self._body:
            yield chunk

    async def _take(self, count: int) -> bytes:
        while len(self._buffer) < count:
            chunk = await anext(self._body, None)
            if chunk is None:
                raise Refusal("invalid_request", "The body ends in the middle of a Git packet.")
            self._buffer += chunk

        taken = bytes(self._buffer[:count])
        del self._buffer[:count]
        return taken
