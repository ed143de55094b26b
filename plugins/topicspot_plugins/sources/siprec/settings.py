"""The SIPREC source's settings."""

import re
from typing import Annotated

from pydantic import Field, IPvAnyAddress, PlainValidator

from topicspot.runtime.settings import Address, Duration, HostPort, Listener, Tls


def _even_ports(value: object) -> range:
    match = re.fullmatch(r"(\d{4,5}) *- *(\d{4,5})", str(value).strip())
    if not match or not 1024 <= int(match[1]) < int(match[2]) <= 65535:
        raise ValueError(f"{value!r} is not a range of ports; write it like 20000-29999")
    return range(int(match[1]) + int(match[1]) % 2, int(match[2]) + 1, 2)


class SiprecSettings(Listener):
    name: str = "siprec"
    listen: Address = HostPort("127.0.0.1", 5070)
    tls: Tls | None = None
    rtp_ports: Annotated[range, PlainValidator(_even_ports)] = range(20000, 30000, 2)
    public_address: IPvAnyAddress | None = None
    handshake_timeout: Duration = Field(10.0, gt=0)
    idle_timeout: Duration = Field(900.0, gt=0)
    jitter: Duration = Field(0.15, le=1)
