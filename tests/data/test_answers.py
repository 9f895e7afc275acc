import math

import pytest

from ragunc.data.answers import read_answers, read_scores
from ragunc.data.demonstrations import read_demonstrations
from ragunc.errors import UserError


@pytest.fixture
def file(tmp_path):
    def write(content):
        (tmp_path / "made_elsewhere").write_text(content)
        return tmp_path / "made_elsewhere"

    return write


@pytest.mark.parametrize(
    "content",
    [
        '{"007": "None", "8": ""}',
        '{"007": {"prediction": "None"}, "8": {"prediction": null}}',
        "```csv\nid,answer\n007,None\n8,\n```",
        "ID;Answer\n007;None\n8;",
        "qid,answer,prediction\n007,gold,None\n8,gold,",
    ],
)
def test_answers(file, content):
    assert read_answers(file(content)) == {"007": "None", "8": ""}


@pytest.mark.parametrize(
    "content",
    [
        ",id,entropy,note\n0,a,-0.5,fine\n1,b,,12\n2,c,1e3,odd",
        "index,id,entropy\n0,a,-0.5\n1,b,\n2,c,1000",
        "id;entropy\na;-0,5\nb;NaN\nc;1000",
        '{"a": {"entropy": -0.5}, "b": {"entropy": null}, "c": {"entropy": 1000}}',
    ],
)
def test_scores(file, content):
    assert read_scores(file(content)) == {"entropy": pytest.approx({"a": -0.5, "b": math.nan, "c": 1000}, nan_ok=True)}


@pytest.mark.parametrize(
    ("read", "content", "message"),
    [
        (read_answers, "id,answer\na,x\na,y", "row 3: the id 'a' is also at"),
        (read_answers, '{"a": "x", "a": "y"}', "occurs twice"),
        (read_answers, '{"a": ["x", "y"]}', "where one text should be"),
        (read_answers, "id\na", "no answer"),
        (read_answers, "id,answer\na,x\0", "NUL bytes"),
        (read_answers, "answer\nx", "no id"),
        (read_answers, "id,answer,response\na,x,y", "could each be the answer"),
        (read_answers, "id,answer,generated_answer\na,gold,x", "could each be the answer"),
        (read_answers, "id,question_id,answer\n1,7,x", "id and question_id differ"),
        (read_scores, "id,entropy\na,1\nb,failed\nc,2", "row 3: entropy is 'failed'"),
        (read_scores, "id,entropy\na,1\nb,inf", "row 3: entropy is 'inf'"),
        (read_scores, 'id,n,entropy\na,1,"1,234"\nb,2,"2,500"', "row 2: entropy is '1,234'"),
        (read_scores, "id,n,confidence\na,1,50%", "row 2: confidence is '50%'"),
        (read_scores, "id,note\na,fine", "no column of numbers"),
    ],
)
def test_refusals(file, read, content, message):
    with pytest.raises(UserError, match=message):
        read(file(content))


def test_a_demonstration_in_a_table_can_list_its_passages(file):
    [example] = read_demonstrations(file("question;answer;passages\nWho?;Ada;['One.', 'Two.']"))
    assert [passage.text for passage in example.passages] == ["One.", "Two."]
