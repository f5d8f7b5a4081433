"""Choosing the model among the GGUF files that are published with it."""

from types import SimpleNamespace

import pytest

from bethink import SetupError
from bethink.models.local import files
from bethink.models.local.files import find_gguf
from bethink.models.local.model import DEFAULT


@pytest.mark.parametrize(
    "names",
    [
        ["m-MXFP4.gguf", "eagle3-m-BF16.gguf", "eagle3-m-Q8_0.gguf", "m-F16.gguf"],
        ["m-Q8_0.gguf", "MTP/m-Q4_K_M-MTP.gguf", "mtp-m-Q4_K_M.gguf", "dflash-m-Q4_0.gguf"],
        ["m-F16.gguf", "imatrix.gguf", "MMPROJ-Q8_0.gguf", "._m-F16.gguf", "m-draft-Q4_0.gguf"],
        ["m-MTP-Q8_0.gguf", "mtp-m-MTP-Q4_0.gguf", "mmproj-Q4_0.gguf"],
        ["Q4_K_M/m-00001-of-00012.gguf", "Q4_K_M/m-00011-of-00012.gguf", "m-Q8_0.gguf"],
    ],
)
def test_the_model_is_chosen_and_not_its_companions(tmp_path, names):
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert find_gguf(str(tmp_path)) == tmp_path / names[0]


def test_a_quantisation_is_matched_as_a_word_and_never_by_a_draft():
    from bethink.models.local.files import _choose

    names = ["m-BF16.gguf", "m-F16.gguf", "eagle3-m-Q8_0.gguf"]
    assert _choose(names, "f16", "hub") == "m-F16.gguf"
    assert _choose(names, "eagle3", "hub") == "eagle3-m-Q8_0.gguf"
    with pytest.raises(SetupError, match="no model like 'Q8_0'"):
        _choose(names, "Q8_0", "hub")


def test_a_split_file_is_opened_by_its_first_parts_own_name(tmp_path):
    parts = [tmp_path / f"m-0000{n}-of-00002.gguf" for n in (1, 2)]
    for number, part in enumerate(parts):
        (tmp_path / f"blob{number}").touch()
        part.symlink_to(f"blob{number}")
    assert [find_gguf(str(part)) for part in parts] == [parts[0]] * 2


@pytest.mark.parametrize("has_gguf", [True, False])
def test_a_ready_gguf_is_preferred_and_its_size_is_told_first(
    has_gguf, tmp_path, monkeypatch, capsys
):
    def model_info(repository):
        if repository.endswith("GGUF") and not has_gguf:
            raise OSError("refused")
        name = "m-Q4_K_M.gguf" if repository.endswith("GGUF") else "model.safetensors"
        return SimpleNamespace(siblings=[SimpleNamespace(rfilename=name)])

    def download(repository, dry_run=False, **_):
        if dry_run:
            return [SimpleNamespace(file_size=1_900_000_000, will_download=True)]
        assert "downloading 1.9 GB" in capsys.readouterr().err
        return tmp_path

    monkeypatch.setattr("huggingface_hub.model_info", model_info)
    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    monkeypatch.setattr(files, "_download", files._download.__wrapped__)
    monkeypatch.setattr(files, "find_weights", lambda _: tmp_path)
    monkeypatch.setattr(files, "_convert", lambda folder, _: folder / "converted.gguf")
    assert find_gguf(DEFAULT).name == ("m-Q4_K_M.gguf" if has_gguf else "converted.gguf")
