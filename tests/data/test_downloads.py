"""Downloads by name, from a loopback server that holds the publishers' layouts."""

import gzip
import hashlib
import io
import json
import tarfile
import threading
from collections import Counter
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pandas as pd
import pytest
from huggingface_hub import constants

from ragunc.data.catalogue import CORPORA, QUESTION_SETS
from ragunc.data.config import CorpusConfig, DatasetConfig
from ragunc.data.corpora import open_corpus
from ragunc.data.datasets import open_dataset
from ragunc.data.downloads import WebFiles
from ragunc.data.readers import read_passages, read_questions
from ragunc.data.records import Passage
from ragunc.errors import UserError

WIKIPEDIA = "/dpr/wikipedia_split/psgs_w100.tsv.gz"
STATPEARLS = "/pub/litarch/3d/12/statpearls_NBK430685.tar.gz"


class Publisher(BaseHTTPRequestHandler):
    def do_HEAD(self):
        path = unquote(urlsplit(self.path).path)
        body = self.server.files.get(path)
        self.server.asked.append(path)
        self.send_response(404 if body is None else 200)
        body = body or b""
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("X-Repo-Commit", "0" * 40)
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD()[: self.server.cut_after])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    """Stands in for every publisher, so that no test can reach a real one."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Publisher)
    server.files, server.asked, server.cut_after = {}, [], None
    address = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}")

    def local(download):
        on_web = isinstance(download, WebFiles)
        return replace(download, source=address + urlsplit(download.source).path) if on_web else download

    for name, corpus in CORPORA.items():
        monkeypatch.setitem(CORPORA, name, local(corpus))
    for name, published in QUESTION_SETS.items():
        monkeypatch.setitem(QUESTION_SETS, name, replace(published, test=local(published.test)))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def publish(server, repository, files):
    files = {"README.md": b"A card.", **files}
    listing = [{"type": "file", "path": path, "size": len(body), "oid": "0" * 40} for path, body in files.items()]
    server.files[f"/api/datasets/{repository}/tree/main"] = json.dumps(listing).encode()
    server.files |= {f"/datasets/{repository}/resolve/main/{path}": body for path, body in files.items()}


def parquet(records):
    return pd.DataFrame(records).to_parquet()


def unzipped(path):
    return gzip.decompress(path.read_bytes())


def named(name, cache_dir):
    return open_dataset(DatasetConfig(name=name), cache_dir, "multiple_choice")


def test_medmcqa_and_its_extract_share_one_download(server, real_data, tmp_path):
    native = real_data / "medical/medmcqa/dev.json.gz"
    records = [{**record, "cop": record["cop"] - 1} for record in map(json.loads, unzipped(native).splitlines())]
    files = {
        "data/validation-00000-of-00002.parquet": parquet(records[:2000]),
        "data/validation-00001-of-00002.parquet": parquet(records[2000:]),
        "data/test-00000-of-00001.parquet": parquet([{**records[0], "cop": -1}]),
    }
    publish(server, "openlifescienceai/medmcqa", files)
    assert named("medmcqa", tmp_path).questions == read_questions(native)
    server.asked.clear()
    assert len(named("medmcqa_extract", tmp_path).questions) == 2206
    assert server.asked == []


def test_medqa(server, real_data, tmp_path):
    native = real_data / "medical/medqa/phrases_no_exclude_test.jsonl.gz"
    files = {"phrases_no_exclude_test.jsonl": unzipped(native), "phrases_no_exclude_train.jsonl": b"{}"}
    publish(server, "GBaker/MedQA-USMLE-4-options", files)
    assert named("medqa", tmp_path).questions == read_questions(native)


def test_mmlu_has_the_ids_of_the_native_files(server, real_data, tmp_path):
    files = {"all/test-00000-of-00001.parquet": b"", "anatomy/dev-00000-of-00001.parquet": b""}
    for path in (real_data / "medical/mmlu").iterdir():
        rows = pd.read_csv(path, header=None, dtype=str, keep_default_na=False).values.tolist()
        records = [{"question": row[0], "choices": row[1:5], "answer": "ABCD".index(row[5])} for row in rows]
        files[f"{path.stem.removesuffix('_test')}/test-00000-of-00001.parquet"] = parquet(records)
    publish(server, "cais/mmlu", files)
    assert named("mmlu_med", tmp_path).questions == read_questions(real_data / "medical/mmlu")


def test_pubmedqa_is_its_test_half(server, real_data, tmp_path):
    folder, address = real_data / "medical/pubmedqa", "/pubmedqa/pubmedqa/master/data"
    server.files[f"{address}/ori_pqal.json"] = unzipped(folder / "ori_pqal.json.gz")
    server.files[f"{address}/test_ground_truth.json"] = (folder / "test_ground_truth.json").read_bytes()
    answers = Counter(question.answers[0] for question in named("pubmedqa", tmp_path).questions)
    assert answers == {"yes": 276, "no": 169, "maybe": 55}


@pytest.mark.parametrize(
    ("name", "repository", "local"),
    [
        ("nq", "natural_questions", "nq"),
        ("squad", "squad", "squad"),
        ("triviaqa", "trivia_qa", "trivia"),
        ("2wiki", "2wikimultihopqa", "2wikimultihopqa"),
        ("hotpotqa", "hotpotqa", "hotpotqa"),
        ("musique", "musique", "musique"),
    ],
)
def test_training_questions_are_fetched_only_for_splits(server, real_data, tmp_path, name, repository, local):
    paths = {part: real_data / f"open_qa/questions/{local}_{part}.jsonl" for part in ("train", "test")}
    files = {
        f"data/{part}-00000-of-00001.parquet": parquet(map(json.loads, path.read_bytes().splitlines()))
        for part, path in paths.items()
    }
    publish(server, f"VityaVitalich/adaptive_rag_{repository}", files)
    dataset = named(name, tmp_path)
    dataset.identity(with_train=False)
    assert dataset.evaluation(None) == read_questions(paths["test"])
    assert not any("train" in path for path in server.asked)
    assert dataset.splits(None).train == read_questions(paths["train"])
    assert dataset.multi_hop == (name in ("2wiki", "hotpotqa", "musique"))


def test_a_path_on_a_named_set_is_split_with_no_download(server, real_data, tmp_path):
    config = DatasetConfig(name="nq", path=real_data / "open_qa/questions/nq_test.jsonl")
    splits = open_dataset(config, tmp_path, "open").splits(None)
    assert (len(splits.train), len(splits.test), server.asked) == (250, 250, [])


def test_textbooks(server, real_data, tmp_path):
    folder = real_data / "corpora/statpearls/chunk"
    publish(server, "MedRAG/textbooks", {f"chunk/{path.name}": path.read_bytes() for path in folder.iterdir()})
    assert list(open_corpus(CorpusConfig(name="textbooks"), tmp_path).passages()) == list(read_passages(folder))


def test_an_interrupted_download_leaves_nothing_and_is_made_again(server, real_data, tmp_path):
    sample = real_data / "corpora/dpr/psgs_w100_sample.tsv"
    server.files[WIKIPEDIA], server.cut_after = gzip.compress(sample.read_bytes()), 1000
    with pytest.raises(UserError, match=r"stopped after 1,000 of .* set corpus\.path="):
        next(open_corpus(CorpusConfig(name="wikipedia"), tmp_path).passages())
    assert not list(tmp_path.rglob("*.gz"))
    server.cut_after = None
    assert list(open_corpus(CorpusConfig(name="wikipedia"), tmp_path).passages()) == list(read_passages(sample))


def test_statpearls_is_split_into_titled_paragraphs(server, tmp_path):
    long = "Rest helps. " * 20
    article = f"""<book-part-wrapper><book-part>
      <book-part-meta><title-group><title>Gout in <italic>adults</italic></title></title-group></book-part-meta><body>
      <sec><title>Care</title><p>{long}</p><p>Give:</p><list><list-item><p>H<sub>2</sub>O</p></list-item><list-item>
      <p>ice</p></list-item></list><sec><title>Diet</title><p>Less beer.</p></sec></sec>
      </body></book-part></book-part-wrapper>""".encode()
    tarball = io.BytesIO()
    with tarfile.open(fileobj=tarball, mode="w:gz") as archive:
        for name, body in (("article-7.nxml", article), ("figure.jpg", b"\xff\xd8")):
            member = tarfile.TarInfo(f"statpearls_NBK430685/{name}")
            member.size = len(body)
            archive.addfile(member, io.BytesIO(body))
    server.files[STATPEARLS] = tarball.getvalue()[:100]
    with pytest.raises(UserError, match="is damaged"):
        next(open_corpus(CorpusConfig(name="statpearls"), tmp_path).passages())
    server.files[STATPEARLS] = tarball.getvalue()
    assert list(open_corpus(CorpusConfig(name="statpearls"), tmp_path).passages()) == [
        Passage("article-7_0", "Gout in adults -- Care", long.strip()),
        Passage("article-7_1", "Gout in adults -- Care", "Give: H2O ice"),
        Passage("article-7_2", "Gout in adults -- Care -- Diet", "Less beer."),
    ]


@pytest.mark.parametrize("name", ["medqa", "pubmedqa"])
def test_a_missing_download_names_the_key_to_set(server, tmp_path, name):
    with pytest.raises(UserError, match=rf"Could not download {name} .*404.* set dataset\.path=PATH"):
        named(name, tmp_path).evaluation(None)
