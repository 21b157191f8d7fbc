"""Tables of quoted scores, in the forms in which users save them."""

import pytest

from pointmend.errors import InputError
from pointmend.report.quotes.matching import convert_quote
from pointmend.report.quotes.parsing import read_quotes

PCN_SCALES = {"l1_scale": 1000, "l2_scale": 10000, "threshold": 0.01}


@pytest.mark.parametrize(
    "text",
    [
        "method,CD-L1,F-score,Plane\nNet,6.53,0.845,3.7\n",
        "\ufeffTitle\r\nModel;CD-L1 (x10^3);F-Score@1%;airplane;\r\n;;;\r\nNet;6,53;,845;3,7;",
        "| Method | cd_l1 x1 | F1 (%) | 02691156 |\n|--|--:|--:|--:|\n|Net|.00653|84.5|.0037|",
        "Method & Avg & F-score & plane \\\\\nNet & 6.53 ± 0.1 & 84.5% & 3.7 \\\\\n",
        "year\tmethod\tL1 CD x1e4\tF\tplane\tEMD\tCode\n2023\tNet\t65.3\t0.845\t37\t-\tyes\n*\n",
    ],
)
def test_read_quotes_in_any_dialect_and_scale_gives_same_scores(tmp_path, text):
    (tmp_path / "a.csv").write_text(text, encoding="utf-8", newline="")
    (quote,) = read_quotes(tmp_path / "a.csv")
    row = convert_quote(quote, PCN_SCALES, "cd_l1", ["airplane"])
    values = {name: value.unscaled for name, value in (row.scores | row.category_scores).items()}
    assert values == pytest.approx({"cd_l1": 6.53e-3, "f_score": 0.845, "airplane": 3.7e-3})
    assert row.label == "Net"
    assert row.scores["cd_l1"].text == "6.53"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Net,6.53", "needs a header with a column named method"),
        ("method,CD-L1\nNet,6,53", "line 2: has more cells"),
        ("method,CD-L1\nNet,six", "line 2: CD-L1 needs a number"),
        ("method,CD-L1,cd_l1\nNet,1,2", "two columns for cd_l1"),
        ("method,CD\nNet,6.53", "the column cd is not a score"),
        ("method,CD-L1\nNet,0.00653", "add x1 to its heading"),
        ("method,F-score\nNet,84.5", "add % to its heading"),
    ],
)
def test_ambiguous_table_raises_with_file_and_cause(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=f"a.csv: .*{message}"):
        convert_quote(read_quotes(tmp_path / "a.csv")[0], PCN_SCALES, "cd_l1", ["chair"])
