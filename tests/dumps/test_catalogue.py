import pytest

from tests.support import first, gdb_dump, refusal, report

OWN_LOCK = '[[frames]]\nmatch = ["acme::Gate::enter"]\nwaits = "mutex"\naddress = ["this"]\n'


def test_a_team_adds_its_own_lock_type(tmp_path):
    text = gdb_dump(
        "syscall < acme::Gate::enter (this=0x1000) < pay < main",
        "syscall < acme::Gate::enter (this=0x2000) < refund",
    )
    (path := tmp_path / "acme.toml").write_text(OWN_LOCK)
    assert report(input=text)["verdict"] == "inconclusive"
    assert first(report("--catalogue", path, input=text)) == ("lock-order", "likely")


@pytest.mark.parametrize(
    ("mistake", "expected"),
    [
        ('[[frames]]\nmatch = ["a"]\nwaits = "mutx"\n', "acme.toml:5: Invalid enum value 'mutx'"),
        ('[[frames]]\nmatches = ["a"]\n', "acme.toml:5: Object contains unknown field `matches`"),
        ('[[frames]]\nwaits = "mutex"\n', "acme.toml:5: An entry needs"),
        ("match = [\n", "acme.toml is not valid TOML"),
    ],
)
def test_a_mistake_is_reported_with_its_place(tmp_path, mistake, expected):
    (path := tmp_path / "acme.toml").write_text(OWN_LOCK + mistake)
    assert expected in refusal("--catalogue", path, input=gdb_dump("poll < main"))
