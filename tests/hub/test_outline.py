"""A model's outline equals the file that it becomes, and costs only the headers."""

import json

import gguf
import numpy as np
import pytest
from checkpoints import FAMILIES, Checkpoint, read_keys, read_tensors
from conftest import ROOT
from hub_fixtures import MIB, REPO, User, fill_hf_cache, stop_after
from scripted_hub import Answer

pytest_plugins = ["hub_fixtures"]


@pytest.fixture
def driver(user, hub):
    """See src/hub/driver/main.cpp."""
    return User(user.binary.with_name("outline_driver"), user.folder, hub.url)


def outline(driver, model, **env):
    facts = {"key": {}, "tensor": {}}
    for line in driver.run(model, **env).stdout.splitlines():
        kind, name, *rest = line.split()
        if kind in ("key", "tensor"):
            facts[kind][name] = rest
        else:
            facts[kind] = name
    return facts


def tensors_of(*paths):
    return {
        name: [tensor.tensor_type.name, *map(str, (tensor.n_bytes, *tensor.shape))]
        for path in paths
        for name, tensor in read_tensors(path).items()
    }


def files_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def bytes_sent(hub):
    return sum(request.bytes_sent for request in hub.downloads())


@pytest.fixture
def large_gguf(hub, tmp_path):
    """A header of 1 MiB, before 16 MiB of weights."""
    path = tmp_path / "large.gguf"
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_token_list([f"{index:0120}" for index in range(8000)])
    writer.add_block_count(7)
    writer.add_tensor("weights", np.zeros((4096, 1024), np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    hub.publish(REPO, {"large-F32.gguf": path.read_bytes()})
    return path


@pytest.mark.parametrize("family", ["granitemoe", "qwen2moe", "qwen2", "llama3"])
def test_an_unconverted_model_is_outlined_as_it_will_be(driver, user, hub, family):
    folder = FAMILIES / family / "hf"
    hub.publish("acme/tiny", files_of(folder))
    outlines = [outline(driver, "acme/tiny:q4_k_m"), outline(driver, f"{folder}:q4_k_m")]
    assert [facts["name"] for facts in outlines] == ["acme/tiny:q4_k_m", "hf"]
    assert not user.store.exists()

    user.run("pull", "acme/tiny:q4_k_m")
    path = user.only_path()
    wanted = {key for key in read_keys(path) if "_count" in key and not key.startswith("GGUF")}
    for facts in outlines:
        assert "file" not in facts
        assert facts["tensor"] == tensors_of(path)
        assert int(facts["bytes"]) == sum(tensor.n_bytes for tensor in read_tensors(path).values())
        for key in wanted:
            assert facts["key"][key] == [str(read_keys(path)[key].value)]

    hub.forget_requests()
    stored = outline(driver, "acme/tiny:q4_k_m")
    assert (stored["file"], int(stored["bytes"])) == (str(path), path.stat().st_size)
    assert not hub.api.requests


def test_only_the_start_of_safetensors_is_fetched(driver, hub):
    files = files_of(FAMILIES / "granitemoe" / "hf")
    hub.publish("acme/tiny", files)
    assert outline(driver, "acme/tiny")["tensor"]["blk.0.ffn_up_exps.weight"][0] == "Q8_0"
    assert bytes_sent(hub) < len(files["model.safetensors"]) / 4
    assert not [request for request in hub.api.requests if "tokenizer" in request.target]


def test_a_folder_that_changed_after_its_conversion_is_outlined_afresh(driver, user, tmp_path):
    model = Checkpoint("llama", tmp_path / "llama")
    user.run("bench", "-m", model.folder, "-p", 1, "-n", 0, "-t", 1, "--no-limits")
    assert outline(driver, model.folder)["file"] == str(user.only_path())
    model.edit("config.json", max_position_embeddings=555)
    facts = outline(driver, model.folder)
    assert "file" not in facts and facts["key"]["llama.context_length"] == ["555"]


def test_a_gguf_on_the_hub_costs_at_most_twice_its_header(driver, hub, large_gguf):
    facts = outline(driver, REPO)
    assert facts["tensor"] == tensors_of(large_gguf)
    assert facts["key"]["llama.block_count"] == ["7"]
    assert int(facts["bytes"]) == large_gguf.stat().st_size
    assert bytes_sent(hub) <= 2 * MIB and len(hub.downloads()) <= 6


def test_a_broken_answer_is_resumed(driver, hub, large_gguf):
    hub.fault("/blob/", stop_after(1000))
    assert outline(driver, REPO)["tensor"] == tensors_of(large_gguf)
    assert hub.downloads()[1].headers["range"].startswith("bytes=1000-")


def test_a_server_that_ignores_ranges_is_not_waited_for(driver, hub, large_gguf, hold):
    hub.honours_range = False
    hub.fault("/blob/", stop_after(3 * MIB, hold=hold), times=99)
    assert outline(driver, REPO)["tensor"] == tensors_of(large_gguf)


def test_split_files_are_outlined_whole_here_and_on_the_hub(driver, hub):
    parts = sorted((ROOT / "tests" / "fixtures" / "gguf").glob("split-*.gguf"))
    hub.publish(REPO, {part.name.replace("split", "tiny-F32"): part.read_bytes() for part in parts})
    for facts in (outline(driver, REPO), outline(driver, parts[1])):
        assert facts["tensor"] == tensors_of(*parts)
        assert int(facts["bytes"]) == sum(part.stat().st_size for part in parts)


def test_the_hugging_face_cache_serves_when_offline(driver, user, hub, large_gguf):
    fill_hf_cache(user, hub, REPO)
    assert outline(driver, REPO, HF_HUB_OFFLINE=1)["tensor"] == tensors_of(large_gguf)


def test_faults_are_named(driver, hub):
    files = files_of(FAMILIES / "mixtral" / "hf")
    config = json.loads(files["config.json"]) | {"model_type": "gemma"}
    hub.publish("acme/other", files | {"config.json": json.dumps(config).encode()})
    assert 'model_type to "gemma"' in driver.error("acme/other")
    assert not hub.downloads()

    hub.publish("acme/cut", files | {"model.safetensors": files["model.safetensors"][:-1]})
    assert "acme/cut/model.safetensors is cut short" in driver.error("acme/cut")
    hub.publish(REPO, {"tiny-Q4_0.gguf": b"<html>Sign in</html>"})
    assert "it is a web page" in driver.error(REPO)
    hub.fault("/blob/", lambda _: Answer(403))
    assert "refused access to tiny-Q4_0.gguf" in driver.error(REPO)
    assert "acme/absent was not found" in driver.error("acme/absent")
