"""Who is on each stream, from recording metadata (RFC 7865). No I/O."""

from xml.etree import ElementTree

from topicspot.errors import ProtocolError
from topicspot.runtime.notes import brief

CONTENT_TYPES = ("application/rs-metadata+xml", "application/rs-metadata")
_MOST = 64  # participants, and streams


class _WithoutDoctype(ElementTree.TreeBuilder):
    def doctype(self, name: str, pubid: str | None, system: str | None) -> None:
        raise ProtocolError("its metadata has a DOCTYPE")


def _id_of(element: ElementTree.Element, kind: str) -> str:
    return element.get(f"{kind}_id") or element.get("id", "")  # drafts of the RFC had `id`


class Metadata:
    """The standard names no caller. By custom it is the first participant."""

    def __init__(self) -> None:
        self._people: dict[str, dict[str, str]] = {}
        self._labels: dict[str, str] = {}  # by stream
        self._sends: dict[str, list[str]] = {}  # streams by participant
        self._session = ""

    def update(self, document: bytes) -> None:
        """Take a complete or partial document. Raises ProtocolError, and then changes nothing."""
        try:
            parser = ElementTree.XMLParser(target=_WithoutDoctype())
            root = ElementTree.fromstring(document.strip(), parser)
        except (ElementTree.ParseError, ValueError, LookupError) as error:
            raise ProtocolError(f"its metadata is not XML: {error}") from None
        people, labels, sends = dict(self._people), dict(self._labels), dict(self._sends)
        modes = {root.findtext(f"{{*}}{name}", "").strip() for name in ("datamode", "dataMode")}
        if "partial" not in modes:  # people keep their places, so that the caller stays the caller
            labels, sends = {}, {}
        for element in root.findall("{*}participant"):
            person = people.setdefault(_id_of(element, "participant"), {})
            if (name := element.find("{*}nameID")) is not None:
                person = {
                    "address": name.get("aor", ""),
                    "name": name.findtext("{*}name", "").strip(),
                }
                people[_id_of(element, "participant")] = person
        for element in root.findall("{*}participant") + root.findall("{*}participantstreamassoc"):
            streams = [(send.text or "").strip() for send in element.findall("{*}send")]
            if streams or element.tag.endswith("assoc"):
                sends[_id_of(element, "participant")] = streams
        for element in root.findall("{*}stream"):
            if label := element.findtext("{*}label", "").strip():
                labels[_id_of(element, "stream")] = label
        if max(len(people), len(labels), len(sends)) > _MOST:
            raise ProtocolError(f"its metadata has over {_MOST} participants or streams")
        self._people, self._labels, self._sends = people, labels, sends
        self._session = (root.findtext("{*}session/{*}sipSessionID") or self._session).strip()

    def of_call(self) -> dict[str, str]:
        facts = {"session": self._session}
        for role, person in zip(("caller", "callee"), self._people.values(), strict=False):
            facts |= {role: person.get("address", ""), f"{role}_name": person.get("name", "")}
        return brief(facts)

    def of_stream(self, label: str) -> dict[str, str]:
        """Nothing is said of a stream that mixes several people."""
        senders = [
            (place, person)
            for place, (key, person) in enumerate(self._people.items())
            if label in map(self._labels.get, self._sends.get(key, ()))
        ]
        if len(senders) != 1:
            return {}
        place, person = senders[0]
        party = "callee" if place else "caller"
        return brief({"party": party, "participant": person.get("address", "")})
