from collections import Counter
from dataclasses import replace

import pytest

from wsi_pipeline.cohort.workspace import Workspace
from wsi_pipeline.datasets.items import Item, read_labelled
from wsi_pipeline.datasets.splits import cross_validation, hold_out
from wsi_pipeline.errors import DataError


def cohort(folder, patients=20, each=3):
    items = []
    for number in range(patients * each):
        (path := folder / f"{number}.png").write_text(str(number))
        patient = number // each
        items.append(Item(path.name, path, ("normal", "tumor")[patient % 2], patient=f"p{patient}"))
    return items


def patients(items):
    return {item.patient for item in items}


@pytest.mark.parametrize("seed", range(3))
def test_no_patient_is_on_two_sides(tmp_path, seed):
    items = cohort(tmp_path)
    folds = cross_validation(items, 5, seed)
    for split in (hold_out(items, seed), *folds.values()):
        parts = split.train, split.valid, split.test
        assert sum(len(patients(part)) for part in parts) == 20
        assert all({item.label for item in part} == {"normal", "tumor"} for part in parts)
    assert Counter(item for split in folds.values() for item in split.test) == Counter(items)
    assert {len(split.test) for split in folds.values()} == {12}


def test_without_groups_the_split_is_70_15_15(tmp_path):
    split = hold_out(cohort(tmp_path, 200, 1), 0)
    assert [len(part) for part in (split.train, split.valid, split.test)] == [140, 30, 30]


def test_copies_of_one_file_stay_together(tmp_path):
    items = cohort(tmp_path, 40, 1)
    for item in items[:20]:
        item.path.write_text("the same")
    assert any(set(items[:20]) <= set(part) for part in vars(hold_out(items, 0)).values())


def test_stated_folds_are_honoured_unless_they_leak(tmp_path):
    items = [replace(item, fold=int(item.patient[1:]) // 5 + 1) for item in cohort(tmp_path)]
    assert patients(cross_validation(items, None, 0)[2].test) == {"p5", "p6", "p7", "p8", "p9"}
    items[0] = replace(items[0], fold=3)
    with pytest.raises(DataError, match="would leak"):
        cross_validation(items, None, 0)


def test_folders_and_tables_state_splits_and_put_normal_first(tmp_path):
    for name in (
        "Train/cancer/a.png",
        "Train/Normal/b.JPG",
        "val/normal/c.png",
        "val/normal/.hidden.png",
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    (tmp_path / "t.csv").write_text(
        "Path;Label;Split\nTrain/cancer/a.png;cancer;train\nTrain/Normal/b.JPG;Normal;TRAIN\nval/normal/c.png;normal;Validation\n"
    )
    for source in (tmp_path, tmp_path / "t.csv"):
        data = read_labelled(source, None, Workspace(tmp_path / "out"))
        assert data.classes == ("Normal", "cancer")
        assert {item.path.stem: item.split for item in data.items} == {
            "a": "train",
            "b": "train",
            "c": "valid",
        }
