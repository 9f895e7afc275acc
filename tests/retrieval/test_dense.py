import json
import shutil
import sys
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoTokenizer

from ragunc.data.readers import read_passages
from ragunc.errors import UserError
from ragunc.models.checkpoint import Checkpoint
from ragunc.retrieval import neighbours, vectors
from ragunc.retrieval.encoder import Encoder

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
QUERIES = ["Which organ makes bile?", "What does insulin do to blood sugar?", "A cough with fever"]
# Title, text, and the two as running text.
PASSAGES = [
    ("Liver", "It makes bile and stores glycogen.", "Liver. It makes bile and stores glycogen."),
    ("What is insulin?", "A hormone that lowers glucose.", "What is insulin? A hormone that lowers glucose."),
    ("", "Pneumonia brings cough and fever.", "Pneumonia brings cough and fever."),
    ("Heart", "It beats and pumps. " * 30, "Heart. " + "It beats and pumps. " * 30),
    ("Gallbladder", "It stores bile.", "Gallbladder. It stores bile."),
    ("Diabetes", "Blood sugar stays high for years.", "Diabetes. Blood sugar stays high for years."),
    ("Asthma", "Wheeze and a dry cough at night.", "Asthma. Wheeze and a dry cough at night."),
]
CORPUS = [(title, text) for title, text, _ in PASSAGES]


@pytest.fixture(scope="module")
def plain():
    return AutoTokenizer.from_pretrained(MINILM), AutoModel.from_pretrained(MINILM).eval()


@pytest.fixture(scope="module")
def second_encoder(plain, tmp_path_factory):
    """A folder with other weights of the same width: MiniLM's first two layers."""
    folder = tmp_path_factory.mktemp("encoder")
    model = AutoModel.from_pretrained(MINILM, num_hidden_layers=2).eval()
    model.save_pretrained(folder)
    plain[0].save_pretrained(folder)
    return str(folder), model


def stored_vectors(bench):
    (folder,) = bench.built("vectors")
    return np.fromfile(folder / "vectors.f32", "<f4").reshape(-1, 384)


@pytest.mark.parametrize("preset", ["medcpt", "contriever", "specter"])
def test_presets_equal_an_unbatched_forward_pass_and_brute_force(bench, plain, second_encoder, preset):
    tokenizer, query_model = plain
    passage_encoder, passage_model = second_encoder if preset == "medcpt" else (MINILM, query_model)

    def embed(model, *segments):
        with torch.no_grad():
            states = model(**tokenizer(*segments, truncation=True, max_length=32, return_tensors="pt"))[0][0].numpy()
        return states.mean(axis=0) if preset == "contriever" else states[0]

    inputs = {
        "medcpt": CORPUS,
        "contriever": [(running,) for _, _, running in PASSAGES],
        "specter": [(f"{title}[SEP]{text}",) for title, text in CORPUS],
    }
    expected = np.array([embed(passage_model, *segments) for segments in inputs[preset]])
    retriever = bench.open(preset, CORPUS, query_encoder=MINILM, passage_encoder=passage_encoder, max_length=32)
    for query in QUERIES:
        vector = embed(query_model, query)
        distances = np.linalg.norm(expected - vector, axis=1) if preset == "specter" else -expected @ vector
        assert bench.rows(retriever, query, 99) == list(np.argsort(distances))
    np.testing.assert_allclose(stored_vectors(bench), expected, atol=1e-5)


def test_the_metric_decides_the_order(bench):
    def orders(metric):
        retriever = bench.open("contriever", CORPUS, query_encoder=MINILM, metric=metric)
        return [bench.rows(retriever, query, 99) for query in QUERIES]

    assert orders("l2") != orders("inner_product")
    assert len(bench.built("vectors")) == 1


def test_minilm_equals_sentence_transformers_on_real_passages(bench, real_data):
    from sentence_transformers import SentenceTransformer, util

    texts = [passage.text for passage in islice(read_passages(real_data / "corpora/pubmedqa_abstracts.jsonl.gz"), 12)]
    library = SentenceTransformer(MINILM, device="cpu")
    expected = library.encode(texts)
    retriever = bench.open("minilm", [("", text) for text in texts], max_length=library.max_seq_length)
    for query, hits in zip(QUERIES, util.semantic_search(library.encode(QUERIES), expected, top_k=5), strict=True):
        assert bench.rows(retriever, query, 5) == [hit["corpus_id"] for hit in hits]
    np.testing.assert_allclose(stored_vectors(bench), expected, atol=1e-5)


def test_an_approximate_index_gives_fewer_passages_until_it_probes_everywhere(bench):
    exact = bench.rows(bench.open("minilm", CORPUS), QUERIES[0], 99)
    narrow = bench.rows(bench.open("minilm", CORPUS, faiss_factory="IVF3,Flat"), QUERIES[0], 99)
    wide = bench.open("minilm", CORPUS, faiss_factory="IVF3,Flat", faiss_parameters="nprobe=3")
    assert 0 < len(narrow) < len(exact) == len(CORPUS)
    assert narrow == [row for row in exact if row in narrow]
    assert bench.rows(wide, QUERIES[0], 99) == exact
    assert len(bench.built("vectors")) == len(bench.built("faiss")) == 1


def test_identical_passages_tie_whatever_rounding_did_to_their_vectors(bench, monkeypatch):
    encode = Encoder.encode_passages
    later_is_longer = np.float32([[1], [1.0001], [1.0002]])
    monkeypatch.setattr(Encoder, "encode_passages", lambda *arguments: encode(*arguments) * later_is_longer)
    assert bench.rows(bench.open("minilm", CORPUS[:1] * 3), QUERIES[0], 2) == [0, 1]


def test_an_encoder_that_chunks_its_feed_forward_layers_takes_any_length(bench, second_encoder):
    folder = shutil.copytree(second_encoder[0], bench.folder / "chunked")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"chunk_size_feed_forward": 1000}))
    plain, chunked = (
        bench.rows(bench.open("minilm", CORPUS, query_encoder=name, passage_encoder=name), QUERIES[0], 7)
        for name in (second_encoder[0], str(folder))
    )
    assert chunked == plain


def test_a_blank_query_matches_nothing(bench):
    retriever = bench.open("minilm", CORPUS)
    found = bench.hits(retriever, [retriever.request(query, 2, "q") for query in ("", "bile", " ")])
    assert list(map(len, found)) == [0, 2, 0]
    assert bench.rows(retriever, "", 2) == []


@pytest.mark.parametrize(("torn", "encoded"), [(False, ["0", "3", "3", "6"]), (True, ["0", "3", "0", "3", "6"])])
def test_encoding_resumes_after_an_interruption(bench, monkeypatch, torn, encoded):
    monkeypatch.setattr(vectors, "SHARD_ROWS", 3)
    encode, calls = Encoder.encode_passages, []

    def interrupted_once(self, passages, advance):
        calls.append(passages[0].id)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return encode(self, passages, advance)

    monkeypatch.setattr(Encoder, "encode_passages", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        bench.open("minilm", CORPUS).prepare()
    assert not bench.built("vectors")
    if torn:
        (shard,) = bench.cache_dir.glob("indexes/.*.shards/*/vectors.npy")
        shard.write_bytes(shard.read_bytes()[:-4])
    retriever = bench.open("minilm", CORPUS)
    assert [bench.rows(retriever, running, 1) for _, _, running in PASSAGES] == [[row] for row in range(7)]
    assert calls == encoded
    assert not list((bench.cache_dir / "indexes").glob(".*.shards"))


def test_preparing_fetches_the_query_encoder_though_the_vectors_are_there(bench, monkeypatch, second_encoder):
    """Otherwise the first job on an offline node would be the one to need it."""
    corpus = bench.write(CORPUS)
    bench.open("minilm", corpus, passage_encoder=second_encoder[0], query_encoder=second_encoder[0]).prepare()
    load, loaded = Checkpoint.load, []
    monkeypatch.setattr(Checkpoint, "load", lambda self, *a, **k: loaded.append(self.name) or load(self, *a, **k))
    monkeypatch.setattr(neighbours, "_filled_index", lambda *_: pytest.fail("took the memory of a search"))
    bench.open("minilm", corpus, passage_encoder=second_encoder[0]).prepare()
    assert loaded == [MINILM, MINILM]  # Its weights and its tokenizer.


def test_identity_follows_the_encoders_but_not_their_place(bench, second_encoder):
    folder, _ = second_encoder
    changes = [{}, {"max_length": 256}, {"pooling": "cls"}, {"normalize": False}, {"metric": "l2"}, {"join": "pair"}]
    changes += [{"faiss_factory": "HNSW8"}, {"passage_encoder": folder}]
    changes += [{"query_encoder": folder, "passage_encoder": MINILM}]
    identities = {json.dumps(bench.open("minilm", CORPUS, **change).identity) for change in changes}
    assert len(identities) == len(changes)
    assert folder not in "".join(identities)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_length": 513}, "at most 512 tokens"),
        ({"query_encoder": "/no/such/folder"}, "neither a folder nor a hub id"),
        ({"faiss_factory": "Flta"}, "faiss_factory=Flta"),
        ({"faiss_parameters": "nprobe=4"}, "faiss_parameters=nprobe=4"),
    ],
)
def test_bad_settings_are_refused_before_encoding(bench, monkeypatch, options, message):
    monkeypatch.setattr(Encoder, "encode_passages", lambda *_: pytest.fail("encoded"))
    with pytest.raises(UserError, match=message):
        bench.open("minilm", CORPUS, **options).prepare()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"hidden_size": 768}, "different sizes"),
        ({"is_encoder_decoder": True}, "not an encoder"),
        ({"num_hidden_layers": 3}, "lacks the weights encoder.layer.2"),
    ],
)
def test_an_unfit_encoder_is_refused(bench, second_encoder, change, message):
    folder = bench.folder / "unfit"
    folder.mkdir()
    for path in Path(second_encoder[0]).iterdir():
        if path.name == "config.json":
            (folder / path.name).write_text(json.dumps(json.loads(path.read_text()) | change))
        else:
            (folder / path.name).symlink_to(path)
    with pytest.raises(UserError, match=message):
        bench.open("minilm", CORPUS, passage_encoder=str(folder)).prepare()


def test_too_few_passages_to_train_an_index(bench):
    with pytest.raises(UserError, match=r"IVF64,Flat for 7 passages \(Number of training points.*use Flat"):
        bench.open("minilm", CORPUS, faiss_factory="IVF64,Flat").prepare()


def test_a_missing_faiss_is_named(bench, monkeypatch):
    monkeypatch.setitem(sys.modules, "faiss", None)
    with pytest.raises(UserError, match="pip install faiss-cpu"):
        bench.open("minilm", CORPUS).prepare()
