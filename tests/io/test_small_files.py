"""Labels, word pairs, and outputs that replace each other."""

from pathlib import Path

import pytest

from unbraid.cpc._labels import read_labels
from unbraid.io.atomic import write_all
from unbraid.words._word_pairs import read_questions

pytestmark = pytest.mark.usefixtures("here")


@pytest.mark.parametrize(
    "top", ["", "sep=,\n", "Labels of run 3\n\n", "Labels of run 3,\n", '# from the "lab book\n']
)
def test_labels_below_titles_and_among_comments(top):
    Path("x.csv").write_text(f"{top}File,Label\na.wav,#1\n# not sure, listen again\nb.wav,007\n")
    assert read_labels(Path("x.csv"), ["b.wav", "a.wav"]).labels == ["007", "#1"]


@pytest.mark.parametrize(
    "text",
    [
        "old\tnew\t1.5\t0.4\nbig\tlarge\t9\t0.2\n",
        "word1 word2 POS rating\nold new A 1.5\nbig large A 9\n",
        "Word 1,Word 2,Mean,1,2\nold,new,1.5,1,2\nbig,large,9,9,9\n",
        "old new 1.5 adjective\nbig large 9 adjective\n",
    ],
)
def test_word_pairs_with_further_columns(text):
    Path("x").write_text(text)
    assert read_questions(Path("x")) == ([("old", "new", 1.5), ("big", "large", 9)], [])


@pytest.mark.parametrize("held", "abc")
def test_a_file_that_is_held_open_leaves_all_outputs_as_they_were(held, monkeypatch):
    write_all(Path("run"), {"a": b"old", "c": b"old"})
    replace = Path.replace

    def as_on_windows(source, target):
        if target.name == held:
            raise PermissionError(13, "The file is in use")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    with pytest.raises(PermissionError, match=f"run/{held}"):
        write_all(Path("run"), dict.fromkeys("abc", b"new"))
    assert {path.name: path.read_text() for path in Path("run").iterdir()} == dict.fromkeys(
        "ac", "old"
    )
