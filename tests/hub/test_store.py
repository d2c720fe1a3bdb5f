"""The store: names, repair, conversion, the Hugging Face cache, `list` and `rm`."""

import json
import os
import re
import shutil
import struct

import gguf
import pytest
from conftest import SMALL_MODEL
from hub_fixtures import (
    REPO,
    TINY,
    fill_hf_cache,
    noise,
    stop_after,
    tiny_gguf,
    tiny_safetensors,
    zero_some_bytes,
)
from scripted_hub import Answer

pytest_plugins = ["hub_fixtures"]

SOURCE = "acme/Tiny"


@pytest.fixture
def stored(user, hub):
    """The path of a real model in the store."""
    hub.publish(REPO, {"tiny-Q8_0.gguf": tiny_gguf()})
    user.run("pull", REPO)
    hub.forget_requests()
    return user.only_path()


@pytest.fixture
def folder(user):
    return shutil.copytree(TINY / "hf", user.folder / "my model")


def matrix_types(path):
    tensors = gguf.GGUFReader(path).tensors
    return {tensor.tensor_type.name for tensor in tensors if "ffn_up" in tensor.name}


def contents_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def split_in_two(data):
    """Two shards of a safetensors file, and their index."""
    (length,) = struct.unpack_from("<Q", data)
    header = json.loads(data[8 : 8 + length])
    header.pop("__metadata__", None)
    files, weight_map = {}, {}
    for number in (1, 2):
        shard, entries, body = f"model-0000{number}-of-00002.safetensors", {}, b""
        for name in list(header)[number - 1 :: 2]:
            start, end = header[name]["data_offsets"]
            entries[name] = {**header[name], "data_offsets": [len(body), len(body) + end - start]}
            body += data[8 + length + start : 8 + length + end]
            weight_map[name] = shard
        text = json.dumps(entries).encode()
        files[shard] = struct.pack("<Q", len(text)) + text + body
    return {
        **files,
        "model.safetensors.index.json": json.dumps({"weight_map": weight_map}).encode(),
    }


def test_a_stored_model_starts_with_no_request(user, hub, stored):
    for name in [REPO, REPO.upper(), f"{REPO}:Q8_0", f"{REPO}:tiny-Q8_0.gguf", f"hf.co/{REPO}"]:
        assert user.load(name).stderr == ""
    assert hub.api.requests == []


def test_a_model_is_pulled_on_first_use(user, hub):
    hub.publish(REPO, {"tiny-Q8_0.gguf": tiny_gguf()})
    assert user.load(REPO).stdout == "[]\n"
    assert user.names() == [f"{REPO}:q8_0"]


def test_offline_mode_sends_nothing_and_says_what_is_stored(user, hub, stored):
    message = user.error("tokenize", "-m", f"{REPO}:q4_0", HF_HUB_OFFLINE=1)
    assert "HF_HUB_OFFLINE is set" in message
    assert f"The store has {REPO}:q8_0" in message
    result = user.run("pull", REPO, HF_HUB_OFFLINE="true")
    assert result.stdout.startswith("Verified")
    assert "did not look for a newer version" in result.stderr
    assert hub.api.requests == []


@pytest.mark.parametrize("path", ["models/x.gguf", "models/X.GGUF", "x.gguf", "./a/b", "a/b/c"])
def test_a_mistyped_path_is_not_looked_up(user, hub, path):
    assert f"cannot open {path}: no such file" in user.error("tokenize", "-m", path)
    assert hub.api.requests == []


@pytest.mark.parametrize(
    "spoil", [zero_some_bytes, lambda path: os.truncate(path, 9000), os.remove]
)
def test_a_corrupt_model_is_refused_until_pull_repairs_it(user, hub, stored, spoil):
    spoil(stored)
    message = user.error("tokenize", "-m", REPO)
    assert f"{REPO}:q8_0 is corrupt" in message
    assert f"Run `rung pull {REPO}:q8_0`" in message
    assert user.listing()["models"][0]["state"] == "corrupt"
    assert "is corrupt" in user.error("pull", REPO, HF_HUB_OFFLINE=1)
    result = user.run("pull", REPO)
    assert "is corrupt" in result.stderr
    assert result.stdout.startswith("Repaired")
    assert user.only_path().read_bytes() == tiny_gguf()
    user.load(REPO)


def test_pull_finds_damage_that_left_no_trace_in_the_file_times(user, stored):
    manifest = next(user.store.rglob("manifest.json"))
    record = json.loads(manifest.read_text())
    record["files"][0]["hash"] = "0" * 64
    manifest.write_text(json.dumps(record))
    user.load(REPO)  # a start hashes nothing
    assert "is corrupt" in user.error("pull", REPO, HF_HUB_OFFLINE=1)
    assert "is corrupt" in user.error("tokenize", "-m", REPO)


def test_a_store_that_was_copied_elsewhere_still_starts(user, hub, stored):
    copy = shutil.copytree(user.store, user.folder / "copy")
    shutil.rmtree(user.store)
    user.load(REPO, RUNG_HOME=copy)
    assert hub.api.requests == []


def test_only_the_damaged_part_of_a_split_model_is_downloaded_again(user, hub):
    parts = {f"Q4_0/tiny-0000{n}-of-00003.gguf": noise(9000, seed=n) for n in (3, 1, 2)}
    hub.publish(REPO, parts)
    user.run("pull", f"{REPO}:q4_0")
    assert user.only_path().name == "tiny-00001-of-00003.gguf"
    second = user.only_path().with_name("tiny-00002-of-00003.gguf")
    zero_some_bytes(second)
    hub.forget_requests()
    user.run("pull", REPO)
    assert len(hub.downloads()) == 1
    assert sorted(contents_of(second.parent).values()) == sorted(parts.values())


def test_pull_updates_only_when_the_model_itself_changed(user, hub, stored):
    hub.publish(REPO, {"tiny-Q8_0.gguf": tiny_gguf(), "tiny-Q4_K_M.gguf": b"a new quant"})
    assert user.run("pull", REPO).stdout.startswith(f"Verified {REPO}:q8_0")
    assert hub.downloads() == []
    hub.publish(REPO, {"tiny-v2-Q8_0.gguf": b"version 2"})
    assert user.run("pull", REPO).stdout.startswith(f"Updated {REPO}:q8_0")
    assert user.stored_files() == ["manifest.json", "tiny-v2-Q8_0.gguf"]


def test_a_manifest_from_a_newer_rung_is_refused_and_kept(user, stored):
    manifest = next(user.store.rglob("manifest.json"))
    manifest.write_text('{"version": 2, "shape": "unknown"}')
    before = contents_of(user.store)
    for command in [("pull",), ("rm",), ("tokenize", "-m")]:
        assert re.search("newer rung.* is 2.*Upgrade", user.error(*command, REPO))
    assert "newer rung" in user.run("list").stderr
    assert contents_of(user.store) == before


def test_a_damaged_manifest_is_reported_and_can_be_repaired_or_removed(user, stored):
    manifest = next(user.store.rglob("manifest.json"))
    manifest.write_text("")
    assert "Pull that model again" in user.run("list").stderr
    user.run("pull", REPO)
    assert user.only_path().read_bytes() == tiny_gguf()
    manifest.write_text('{"version": 1}')
    user.run("rm", REPO)
    assert user.stored_files() == []


def test_the_store_is_in_the_home_folder_by_default(user, weights):
    user.run("pull", REPO, RUNG_HOME="")
    assert len(list((user.folder / ".cache" / "rung").rglob("*.gguf"))) == 1


def test_list_shows_names_that_load_and_rm_accept(user, hub, folder):
    hub.publish(REPO, {f"{size}/tiny-Q8_0.gguf": tiny_gguf() for size in ("small", "large")})
    assert "large/tiny-q8_0, small/tiny-q8_0" in user.error("pull", REPO)
    for name in [f"{REPO}:small/tiny-q8_0", f"{REPO}:large/tiny-Q8_0.gguf", "my model:Q4_0"]:
        user.run("pull", name)
    names = [f"{folder}:q4_0", f"{REPO}:large/tiny-q8_0", f"{REPO}:small/tiny-q8_0"]
    assert user.names() == names
    assert [line.split("  ")[0] for line in user.run("list").stdout.splitlines()[1:]] == names
    assert "large/tiny-q8_0" in user.error("rm", REPO)
    shutil.rmtree(folder)
    for name in names:
        user.load(name, HF_HUB_OFFLINE=1)
        assert user.run("rm", name).stdout.startswith(f"Removed {name} (")
        assert "not in the store" in user.error("rm", name)
    assert user.stored_files() == []


def test_rm_leaves_the_users_own_files_alone(user, folder):
    own = shutil.copy(TINY / "model.gguf", folder)
    user.run("pull", folder)
    before = contents_of(folder)
    assert "left alone" in user.error("rm", own)
    user.run("rm", folder)
    assert contents_of(folder) == before
    assert user.names() == []


def test_an_unfinished_download_can_be_removed_alone(user, hub, stored):
    hub.publish(REPO, {"tiny-Q8_0.gguf": tiny_gguf(), "tiny-Q4_0.gguf": noise(9000)})
    hub.fault("/blob/", stop_after(1000))
    hub.fault("/blob/", lambda _: Answer(404))
    user.error("pull", f"{REPO}:q4_0")
    assert user.listing()["unfinished"] == [{"source": REPO.lower(), "size_bytes": 1000}]
    user.run("rm", "--unfinished", REPO)
    assert user.stored_files() == ["manifest.json", "tiny-Q8_0.gguf"]


@pytest.mark.parametrize(("suffix", "kind"), [("", "Q8_0"), (":Q4_0", "Q4_0")])
@pytest.mark.parametrize("has_tree_route", [True, False])
def test_safetensors_are_converted_once_and_not_kept(user, hub, suffix, kind, has_tree_route):
    hub.has_tree_route = has_tree_route
    hub.publish(SOURCE, {**tiny_safetensors(), "onnx/model.safetensors": b"unwanted"})
    user.load(SOURCE + suffix)
    assert len(hub.downloads()) == 1
    assert user.names() == [f"{SOURCE}:{kind.lower()}"]
    assert matrix_types(user.only_path()) == {kind}
    assert user.stored_files() == ["manifest.json", f"model-{kind.lower()}.gguf"]
    hub.forget_requests()
    assert user.load(SOURCE + suffix).stderr == ""
    assert hub.api.requests == []


def test_only_the_shards_in_the_index_are_downloaded(user, hub):
    files = tiny_safetensors()
    whole = files.pop("model.safetensors")
    hub.publish(SOURCE, {**files, **split_in_two(whole), "consolidated.safetensors": whole})
    user.load(SOURCE)
    assert ["-of-00002" in request.target for request in hub.downloads()] == [True, True]
    assert user.stored_files() == ["manifest.json", "model-q8_0.gguf"]


def test_a_corrupt_conversion_is_made_again(user, hub):
    hub.publish(SOURCE, tiny_safetensors())
    user.run("pull", SOURCE)
    intact = user.only_path().read_bytes()
    zero_some_bytes(user.only_path())
    assert "is corrupt" in user.run("pull", SOURCE).stderr
    assert user.only_path().read_bytes() == intact


def test_a_small_file_is_checked_too(user, hub):
    hub.publish(SOURCE, tiny_safetensors())
    hub.fault("/tokenizer.json", lambda answer: Answer(body=answer.body.swapcase()), times=2)
    assert re.search("tokenizer.json .* corrupt", user.error("pull", SOURCE))
    assert user.names() == []


def test_what_cannot_be_converted_is_refused_before_its_weights(user, hub):
    hub.publish(SOURCE, tiny_safetensors())
    assert "q8_0" in user.error("pull", f"{SOURCE}:q9_9", status=2)
    config = {"model_type": "mamba", "architectures": ["MambaForCausalLM"]}
    hub.publish(SOURCE, {**tiny_safetensors(), "config.json": json.dumps(config).encode()})
    assert "mamba" in user.error("pull", SOURCE).lower()
    assert hub.downloads() == []
    assert user.stored_files() == []


def test_convert_takes_a_repository_and_leaves_nothing_in_the_store(user, hub):
    hub.publish(SOURCE, tiny_safetensors())
    user.run("convert", SOURCE, "-o", "out.gguf", "--type", "q4_0")
    assert matrix_types(user.folder / "out.gguf") == {"Q4_0"}
    assert user.stored_files() == []


def test_a_folder_is_converted_again_when_its_files_change(user, folder):
    assert user.run("pull", folder).stdout.startswith("Stored")
    (folder / "notes.txt").write_text("not part of the model")
    assert user.run("pull", "./my model/").stdout.startswith("Verified")
    (folder / "chat_template.jinja").write_text("{{ 'changed' }}")
    assert user.run("pull", folder).stdout.startswith("Updated")
    assert b"{{ 'changed' }}" in user.only_path().read_bytes()
    assert user.stored_files() == ["manifest.json", "model-q8_0.gguf"]


def test_a_folder_of_gguf_files_names_them(user):
    assert "Give one of its files: model.gguf" in user.error("pull", TINY)


@pytest.mark.parametrize("offline", ["0", "1"])
def test_files_in_the_hugging_face_cache_are_reused_and_never_changed(user, hub, offline):
    hub.publish(SOURCE, tiny_safetensors())
    hub.publish(REPO, {"Q8_0/tiny.gguf": tiny_gguf()})
    fill_hf_cache(user, hub, SOURCE)
    fill_hf_cache(user, hub, REPO)
    before = contents_of(user.hf_home)
    for name in (SOURCE, REPO.lower()):
        user.load(name, HF_HUB_OFFLINE=offline)
        user.run("rm", name)
    assert not any("/resolve/" in request.target for request in hub.api.requests)
    assert contents_of(user.hf_home) == before


def test_the_cache_serves_when_the_hub_is_down_and_may_then_be_deleted(user, hub):
    hub.publish(REPO, {"tiny-Q8_0.gguf": tiny_gguf()})
    fill_hf_cache(user, hub, REPO)
    moved = user.hf_home.rename(user.folder / "elsewhere")
    hub.fault("/revision/", lambda _: Answer(503, headers={"Retry-After": 3600}), times=9)
    for env in [{"HF_HOME": moved}, {"HF_HUB_CACHE": moved / "hub"}]:
        shutil.rmtree(user.store, ignore_errors=True)
        assert "using the Hugging Face cache" in user.load(REPO, **env).stderr
    shutil.rmtree(moved)
    user.load(REPO)


def test_a_cache_that_lacks_settings_is_reported_and_made_up_for(user, hub):
    hub.publish(SOURCE, tiny_safetensors())
    fill_hf_cache(user, hub, SOURCE)
    next(user.hf_home.rglob("generation_config.json")).unlink()
    assert "has no generation_config.json" in user.load(SOURCE, HF_HUB_OFFLINE=1).stderr
    assert user.run("pull", SOURCE).stdout.startswith("Updated")


def test_a_corrupt_file_in_the_cache_is_not_used(user, hub):
    hub.publish(REPO, {"tiny-Q8_0.gguf": tiny_gguf()})
    fill_hf_cache(user, hub, REPO)
    zero_some_bytes(next(user.hf_home.rglob("tiny-Q8_0.gguf")))
    before = contents_of(user.hf_home)
    assert "no intact copy" in user.error("pull", REPO, HF_HUB_OFFLINE=1)
    assert "it is corrupt" in user.run("pull", REPO).stderr
    assert user.only_path().read_bytes() == tiny_gguf()
    assert contents_of(user.hf_home) == before


def test_a_real_model_downloads_converts_and_starts_offline(fresh_rung, tmp_path):
    no_cache = {"HF_HUB_CACHE": str(tmp_path / "empty")}
    assert "Downloading" in fresh_rung.run("pull", SMALL_MODEL, env=no_cache).stderr
    (model,) = json.loads(fresh_rung.run("list", "--json").stdout)["models"]
    assert matrix_types(model["path"]) == {"Q8_0"}
    offline = {**no_cache, "HF_HUB_OFFLINE": "1"}
    result = fresh_rung.run("tokenize", "-m", SMALL_MODEL, stdin="Hello world", env=offline)
    assert json.loads(result.stdout) == [19556, 905]  # from transformers
    fresh_rung.run("rm", SMALL_MODEL)
    assert list(fresh_rung.home.glob("*/*/*")) == []
