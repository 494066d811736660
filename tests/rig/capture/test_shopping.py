import json
import time

import pytest
import yaml

from minimarket.core.errors import MinimarketError
from minimarket.rig.capture.batch import capture_list
from minimarket.rig.capture.shopping import Wanted, read_shopping_list
from tests.rig.capture.small import CODE, small_settings

TEA = "0036000291452"


@pytest.fixture
def listed(tmp_path):
    def read(content):
        (tmp_path / "list.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_shopping_list(tmp_path / "list.csv")

    return read


@pytest.mark.parametrize(
    "content",
    [
        f'code,name\n{CODE},"Crème, smooth"\n036000291452,Tea\n',
        f"sep=;\r\nMonday;\r\n;\r\nProduct;EAN-13\r\nCrème, smooth;{CODE}\r\nTea;36000291452\r\nTotal;2".encode(
            "cp1252"
        ),
        f"Barcode\tName\tShelf\nSpreads\t\t\n'{CODE}\t Crème,\xa0smooth \t1\n3.6000291452E+10\tTea\t2\n".encode(
            "utf-16"
        ),
        f'\ufeff# to do\r1,{CODE},"Crème, smooth"\r2,{TEA},Tea\r3,{TEA},Tea',
    ],
)
def test_a_list_reads_the_same_however_it_was_saved(listed, content):
    shopping = listed(content)
    assert (shopping.items, shopping.problems) == ([Wanted(CODE, "Crème, smooth"), Wanted(TEA, "Tea")], [])


def test_each_line_that_cannot_be_used_is_named_and_the_rest_are_kept(listed):
    shopping = listed(f'code,name\n5.41013E+12,Jam\n{TEA},Tea\n\n,Rice\n{TEA},Coffee\n{CODE},"Oats\n{TEA},Salt\n')
    assert shopping.items == [Wanted(TEA, "Tea")]
    expected = ["line 2 ('Jam'): 5.41013E+12", "line 5 ('Rice'): it has no code", "line 6", "quote is not closed"]
    assert all(words in problem for words, problem in zip(expected, shopping.problems, strict=True))


@pytest.mark.parametrize("content", [b"", b"code,name\n", b"name\nTea\n", b"PK\x03\x04\0\0\x08\0\xff\x81"])
def test_a_file_with_no_codes_is_refused(listed, content):
    with pytest.raises(MinimarketError, match=r"list\.csv"):
        listed(content)


def test_the_catalogue_of_scanned_meshes_is_a_list(real_data):
    shopping = read_shopping_list(real_data / "meshes/catalogue.csv")
    assert len(shopping.items) == 29 and all(wanted.mesh.is_file() for wanted in shopping.items)


def test_a_batch_follows_the_scans_and_outlives_a_fault(listed, tmp_path, cli):
    (tmp_path / "rig.yaml").write_text(yaml.safe_dump(small_settings(cameras=1, steps=1)))
    shopping = listed(f"code,name,mesh\n{CODE},Spread,\n{TEA},Tea,\n96385074,Gum,gum.glb\n")
    scans, shown = iter(["4006381333931", "]E0" + TEA, TEA, "gum", None]), []

    def scan(left):
        shown.append(len(left))
        return next(scans)

    attempts = list(capture_list(shopping, tmp_path / "shop", tmp_path / "rig.yaml", scan=scan))
    assert attempts.pop(1).captured.item.name == "Tea" and shown == [3, 3, 2, 2, 2]
    causes = ["not on the list", "already captured", "gum.glb"]
    assert all(cause in attempt.fault for cause, attempt in zip(causes, attempts, strict=True))
    unattended = list(capture_list(shopping, tmp_path / "shop", tmp_path / "rig.yaml"))
    assert [(each.given, bool(each.captured)) for each in unattended] == [(CODE, True), ("96385074", False)]
    left = json.loads(cli("batch", "list.csv", "--dataset", "shop", "--left", "--json", cwd=tmp_path).stdout)["left"]
    assert [each["name"] for each in left] == ["Gum"]


@pytest.mark.parametrize("heading", ["code,name\n", ""])
def test_a_name_that_a_comma_has_cut_in_two_is_not_used(listed, heading):
    shopping = listed(f"{heading}{TEA},Tea\n{CODE},Milk 1,5 l\n")
    assert shopping.items == [Wanted(TEA, "Tea")] and "put the name in quotes" in shopping.problems[0]


@pytest.mark.parametrize(
    ("name", "encoding"), [("Печенье", "cp1251"), ("ビスケット", "shift_jis"), ("Μπισκότα", "cp1253")]
)
def test_a_list_in_another_code_page_is_refused_and_not_garbled(listed, name, encoding):
    assert listed(f"code,name\n{CODE},{name}\n").items[0].name == name
    assert listed(f"code,name\n{CODE},Größe ação\n".encode("cp1252")).items[0].name == "Größe ação"
    with pytest.raises(MinimarketError, match="CSV UTF-8"):
        listed(f"code,name\n{CODE},{name}\n".encode(encoding))


def test_a_list_of_bad_lines_is_refused_after_the_first_few_dozen(listed):
    start = time.process_time()
    with pytest.raises(MinimarketError, match="over 50 such lines") as raised:
        listed("code,name\n" + "1,a\n" * 1_200_000)
    assert len(str(raised.value)) < 2000 and time.process_time() - start < 5
