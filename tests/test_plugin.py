import os
import re
import socket
import tomllib
from pathlib import Path

from harness import running, topics_of, write_config
from peers import encode

GUIDE = Path(__file__).parent.parent / "docs" / "plugins.md"


def test_the_guides_source_works_from_a_package_of_its_own(tmp_path, speech):
    guide = GUIDE.read_text()
    (tmp_path / "rawtcp.py").write_text(re.search(r"```python\n(.*?)```", guide, re.S)[1])
    project = tomllib.loads(re.search(r"```toml\n(.*?)```", guide, re.S)[1])["project"]
    (installed := tmp_path / "rawtcp-1.0.dist-info").mkdir()
    (installed / "METADATA").write_text(
        f"Metadata-Version: 2.1\nName: {project['name']}\nVersion: 1.0\n"
    )
    ((group, points),) = project["entry-points"].items()
    (installed / "entry_points.txt").write_text(f"[{group}]\nrawtcp = {points['rawtcp']}\n")
    config = write_config(tmp_path, sources=[{"type": "rawtcp", "listen": "127.0.0.1:0"}])
    with running(config, env=os.environ | {"PYTHONPATH": str(tmp_path)}) as daemon:
        with socket.create_connection(daemon.address("rawtcp"), 30) as link:
            link.sendall(encode(speech["leaving"], "ulaw"))
        events = daemon.events(1)
    assert topics_of(events) == [(0, "cancellation")]
    assert events[-1][1]["data"]["metadata"] == {"source": "rawtcp"}
