import gzip
import json
from pathlib import Path

import numpy as np
import pytest
from commands import run
from hypothesis import given
from hypothesis import strategies as st

import unbraid
from unbraid import InputError, TextFiles, UnbraidWarning, Word2Vec
from unbraid.io import text
from unbraid.words import _prose as prose
from unbraid.words._vectors import read_vectors, write_vectors

ROYALS = "5 2\nking 1 1\nman 1 0\nwoman -1 0\nqueen -1 1\napple 0 -1\n"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("royals.txt").write_text(ROYALS)


@pytest.fixture(scope="module")
def model():
    return Word2Vec(7, subsample=0, random_state=0).fit([["café", "हिन्दी", "a\xa0b", "7"]] * 9)


@pytest.mark.parametrize("name", ["v.txt", "v.bin", "v.bin.gz"])
def test_gensim_loads_ours_and_we_its(model, name):
    vectors, binary = pytest.importorskip("gensim.models").KeyedVectors, "bin" in name
    model.save_word2vec(name, binary=binary)
    theirs = vectors.load_word2vec_format(name, binary=binary)
    theirs.save_word2vec_format("again" + name, binary=binary)
    again = Word2Vec.from_word2vec("again" + name)
    assert theirs.key_to_index == again.vocabulary_ == model.vocabulary_
    assert theirs.vectors.tobytes() == again.vectors_.tobytes() == model.vectors_.tobytes()
    assert again.similar("7", count=1)[0] == pytest.approx(theirs.most_similar("7")[0])


@given(
    words=st.lists(st.text(st.characters(categories="LNP"), min_size=1), min_size=1, unique=True),
    row=st.lists(
        st.floats(width=32, allow_nan=False, allow_infinity=False), min_size=1, max_size=4
    ),
    binary=st.booleans(),
)
def test_any_vectors_come_back(tmp_path_factory, words, row, binary):
    path, vectors = tmp_path_factory.mktemp("v") / "v", np.array([row] * len(words), "f")
    write_vectors(path, words, vectors, binary)
    found = read_vectors(path)
    assert (found.words, found.vectors.tobytes()) == (words, vectors.tobytes())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not in word2vec's format"),
        (b"a 1 2\n", "GloVe"),
        (b"2 2\na 1 2\n", "declares 2 words, but holds 1"),
        (b"1 2\na 1 2\nb 1 2\n", "holds more"),
        (b"2 2\na 1 2\nb 1\n", "line 3"),
        (b"1 2\na 1 nan\n", "NaN"),
        (b"1 2\na \0\0\0\0\0", "holds 0"),
        (b"999999999 300\n", "limit"),
    ],
)
def test_bad_vector_files(content, message):
    Path("v").write_bytes(content)
    with pytest.raises(InputError, match=message):
        Word2Vec.from_word2vec("v")


def test_round_trip(model):
    model.save("model")
    loaded = unbraid.load("model")
    assert (loaded.get_params(), loaded.vocabulary_) == (model.get_params(), model.vocabulary_)
    np.testing.assert_array_equal(loaded.predict(["7"]), model.predict(["7"]))
    Word2Vec.from_word2vec("royals.txt").save("bare")
    assert unbraid.load("bare").transform(["queen"]).tolist() == [[-1, 1]]


def test_questions():
    model = Word2Vec.from_word2vec("royals.txt")
    assert model.analogy("man", "king", "woman")[0][0] == "queen"
    assert model.similarity("king", "man") == pytest.approx(0.5**0.5)
    with pytest.raises(InputError, match="Near spellings: 'queen'"):
        model.similar("Quene")
    Path("pairs").write_text("a;b;score\nKing;man;9,5\nking;queen;4\nman;woman;1\nman;x;3\n")
    assert model.evaluate("pairs") == ("Spearman", pytest.approx(1), 3, 4)
    Path("fours").write_text(": family\nman king woman queen\nman king woman apple\n")
    assert model.evaluate("fours") == ("accuracy", 0.5, 2, 2)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_encodings(encoding, pack, monkeypatch):
    monkeypatch.setattr(text, "_BLOCK", 4)
    Path("t").write_bytes(pack("Café, l\u2019été!\r\n\r\nA 2nd\rline".encode(encoding)))
    assert list(TextFiles("t")) == [["café", "l'été"], ["a", "2nd"], ["line"]]


@pytest.mark.parametrize("rating", ["NaN", "n/a", "", "about 7", "#DIV/0!"])
def test_a_first_pair_without_a_rating_is_no_header(model, rating):
    Path("pairs").write_text(f"man\tking\t{rating}\nwoman\tqueen\t3\n")
    with pytest.raises(InputError, match="pairs, line 1"):
        model.evaluate("pairs")


def test_a_file_that_changes_its_encoding_is_refused():
    Path("t").write_bytes("One café.\n".encode() * 20_000 + "naïve too".encode("latin-1"))
    with pytest.raises(InputError, match=r"no utf-8 text throughout.*--encoding"):
        list(TextFiles("t"))


def test_scripts():
    assert prose.words("हिन्दी भाषा। Привет, cafe\u0301") == ["हिन्दी", "भाषा", "привет", "café"]
    Path("t").write_text("这是一个没有空格的很长的句子。", "utf-8")
    with pytest.warns(UnbraidWarning, match="no spaces"):
        list(TextFiles("t"))
    assert len(next(iter(TextFiles("t", tokens="characters")))) == 14
    Path("t").write_text("Привет, большой мир", "cp1251")
    for encoding in (None, "cp1251"):
        assert list(TextFiles("t", encoding=encoding)) == [["привет", "большой", "мир"]]


def test_a_corpus_of_one_line_comes_in_pieces(monkeypatch):
    monkeypatch.setattr(text, "_BLOCK", 50)
    monkeypatch.setattr(prose, "LONGEST_PIECE", 50)
    Path("t").write_text("seventy " * 99)
    pieces = list(TextFiles("t"))
    assert max(map(len, pieces)) < 14
    assert [word for piece in pieces for word in piece] == ["seventy"] * 99


def test_the_commands():
    Path("t.txt").write_text("my cat purrs\nmy kitten purrs\na van honks\na truck honks\n" * 300)
    run("words fit t.txt -n 8 --subsample 0 --binary -o run")
    for source in ("run", "run/vectors.bin"):
        assert run(f"words similar {source} van --count 1").stdout.split()[1] == "truck"
    found = json.loads(run("words similar royals.txt king woman --minus man --json").stdout)
    assert next(iter(found)) == "queen"
    Path("p.tsv").write_text("# ratings\ncat\tkitten\t9\ncat\tvan\t1\nvan\ttruck\t9\n")
    assert "Spearman 0.866, on the 3 of 3" in run("words evaluate run p.tsv").stdout
    assert "already exists" in run("words fit t.txt -o run", 1).stderr
    assert "'kitten'" in run("words similar run kiten", 1).stderr
    assert "Use it with unbraid words" in run("transform run t.txt -o f.csv", 1).stderr
    Path("empty.txt").write_text("\n")
    assert "'empty.txt': The corpus is empty" in run("words fit empty.txt -o x", 1).stderr
    assert not Path("x").exists()
