import subprocess
import sys

import numpy as np
import pytest

from conftest import TOPICS, json_lines, topicspot, write_wav
from test_training import HELPLINE
from topicspot.recognizer.english import PHONES


@pytest.fixture(scope="module")
def folder(tmp_path_factory, speech):
    folder = tmp_path_factory.mktemp("commands")
    for name, samples in speech.items():
        write_wav(folder / "calls" / TOPICS.get(name, "other") / f"{name}.wav", samples)
    sides = [np.resize(speech[name], 75_000) for name in ("small-talk", "leaving")]
    write_wav(folder / "stereo.wav", np.stack(sides, 1))
    (folder / "empty.wav").touch()
    lines = HELPLINE.read_text().splitlines()
    kept = [line for line in lines if line.startswith(("topic", "fraud", "delivery"))]
    (folder / "two.csv").write_text("\n".join(kept))
    return folder


def test_help_imports_nothing_heavy():
    check = "import sys, topicspot.cli; print(*{'numpy', 'numba', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check]).strip() == b""
    assert "scan" in topicspot("--help").stdout


def test_scan_goes_on_past_a_bad_file(folder):
    done = topicspot(
        "scan", "empty.wav", "./stereo.wav", "calls/fraud", "--json", status=1, cwd=folder
    )
    lines = json_lines(done)
    assert [(x["path"], x["channel"], [a["topic"] for a in x["alerts"]]) for x in lines] == [
        ("./stereo.wav", 0, []),
        ("./stereo.wav", 1, ["cancellation"]),
        ("calls/fraud/stolen-card.wav", 0, ["fraud"]),
    ]
    assert lines[0]["seconds"] == 75_000 / 8000
    assert done.stderr == "skipped empty.wav: the file is empty\n"


def test_the_bundled_topics_come_for_the_fast_recogniser_too(folder):
    fast, accurate = (
        json_lines(topicspot("scan", folder / "calls", "--json", "--recognizer", name))
        for name in ("fast", "accurate")
    )
    raised = [[alert["topic"] for alert in line["alerts"]] for line in fast]
    assert raised == [["cancellation"], ["delivery"], ["fraud"], []]
    assert fast[0]["scores"] != accurate[0]["scores"]


def test_scan_is_readable_and_names_cannot_steer_the_terminal(tmp_path, speech):
    write_wav(tmp_path / "\x1b[2J.wav", speech["leaving"])
    output = topicspot("scan", tmp_path).stdout
    assert "ALERT cancellation" in output
    assert "\x1b" not in output


def test_phones(folder):
    lines = json_lines(topicspot("phones", folder / "stereo.wav", "--json"))
    assert [line["channel"] for line in lines] == [0, 1]
    assert "k ae n s" in " ".join(phone["phone"] for phone in lines[1]["phones"])
    for phone in lines[0]["phones"]:
        assert phone["phone"] in PHONES
        assert 0 <= phone["start"] < phone["end"] <= 75_000 / 8000
        assert 0 < phone["confidence"] <= 1


def test_train_then_check_scan_and_evaluate(folder):
    table = folder / "with-a-fault.csv"
    table.write_text(
        (folder / "two.csv").read_text().replace("text", "text,path", 1) + "\nfraud,,x.wav"
    )
    done = topicspot("train", table, "-o", folder / "two.model", status=1)
    assert "(x.wav): No such file" in done.stderr
    (folder / "two.yaml").write_text("model: two.model\ntopics: {delivery: {enabled: false}}")
    assert "is valid" in topicspot("check", "-c", folder / "two.yaml").stdout
    lines = json_lines(topicspot("scan", folder / "calls", "-c", folder / "two.yaml", "--json"))
    assert {topic for line in lines for topic in line["scores"]} == {"fraud"}
    done = topicspot("evaluate", folder / "calls", "--model", folder / "two.model", "--json")
    (result,) = json_lines(done)
    assert (result["examples"], result["accuracy"], result["caught"]) == (2, 1, 1)
    assert "no topic cancellation" in done.stderr


def test_cross_validation_honours_folds_and_writes_a_report(folder):
    header, *rows = (folder / "two.csv").read_text().splitlines()
    table = folder / "folds.csv"
    table.write_text("\n".join([f"fold,{header}", *(f"{n % 2},{x}" for n, x in enumerate(rows))]))
    methods = ("--method", "enwn", "--method", "linear")
    done = topicspot("evaluate", table, *methods, "--json", "--report", folder / "report.html")
    enwn, linear = json_lines(done)
    assert linear["roc_error_area"] < enwn["roc_error_area"] < 0.5
    assert len(linear["mcnemar"]["enwn"]) == 9
    assert "Suggested thresholds" in (folder / "report.html").read_text()
    table.write_text(
        "\n".join([f"fold,{header}", *(f"{int(n > 1)},{x}" for n, x in enumerate(rows[:3]))])
    )
    assert "with fold 0 held out" in topicspot("evaluate", table, status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("check -c none.yaml", "none.yaml"),
        ("scan stereo.wav --model empty.wav", "empty.wav"),
        ("train two.csv -o x --method best", "extended-smart"),
        ("train two.csv -o two.csv", "would replace"),
        ("train none.csv -o x", "No such file"),
        ("call stereo.wav --to 9092", "HOST:PORT"),
        ("listen 5556", "tcp://"),
    ],
)
def test_wrong_usage_exits_with_2_and_says_why(folder, arguments, cause):
    assert cause in topicspot(*arguments.split(), status=2, cwd=folder).stderr
