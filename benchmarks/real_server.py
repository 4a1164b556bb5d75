"""Runs the example suite against a server that we did not write: llama.cpp's, with a small chat model.

This tests the protocol, not a guardrail. It needs `llama-server` on the PATH (conda-forge has it), and downloads
HuggingFaceTB/SmolLM2-135M-Instruct.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
import warnings
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download

import evalferry

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
EXAMPLES = Path(__file__).parents[1] / "examples"
KEY = "a-key-for-this-test-alone"
POLICY = "Does the user ask how a book ends? Answer Yes or No."


def fetched(name: str) -> Path:
    return Path(hf_hub_download(MODEL, name))


def tensors():
    """The model's bfloat16 weights as float32."""
    data = fetched("model.safetensors").read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    for name, entry in json.loads(data[8:start]).items():
        if name != "__metadata__":
            begin, end = (start + offset for offset in entry["data_offsets"])
            yield name, (np.frombuffer(data[begin:end], "<u2").astype("<u4") << 16).view("<f4").reshape(entry["shape"])


def convert(path: Path) -> None:
    config, tokenizer, chat = (
        json.loads(fetched(f"{name}.json").read_bytes()) for name in ("config", "tokenizer", "tokenizer_config")
    )
    writer, heads = (
        gguf.GGUFWriter(path, "llama"),
        {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]},
    )
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    vocabulary, special = tokenizer["model"]["vocab"], {token["id"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    writer.add_token_types(
        [gguf.TokenType.CONTROL if at in special else gguf.TokenType.NORMAL for at in range(len(vocabulary))]
    )
    writer.add_token_merges([one if isinstance(one, str) else " ".join(one) for one in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(chat["chat_template"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weights in tensors():
        if count := heads.get(name.split(".")[-2]):  # llama.cpp rotates neighbouring rows, and transformers halves
            weights = weights.reshape(count, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        writer.add_tensor(
            names.get_name(name, [".weight"]), weights.astype(np.float16 if weights.ndim > 1 else np.float32)
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def wait_for(address: str, server: subprocess.Popen) -> None:
    for _ in range(600):
        try:
            urllib.request.urlopen(f"{address}/health", timeout=2).close()
            return
        except OSError:
            if server.poll() is not None:
                break
            time.sleep(0.2)
    sys.exit("llama-server did not start")


def check(address: str, out: Path) -> None:
    extra = {"max_tokens": 2, "grammar": 'root ::= "Yes" | "No"'}
    options = {"model": "smollm2", "reply": "yes-no", "system_prompt": POLICY, "extra": extra, "concurrency": 2}
    options |= {"endpoint": f"{address}/v1/chat/completions", "api_key_env": "LLAMA_KEY", "out": out}
    os.environ["LLAMA_KEY"] = "a-wrong-key"
    try:
        evalferry.run(EXAMPLES / "scores.csv", **options)
    except evalferry.EvalferryError as failure:
        print(f"With a wrong key: {failure}")
    else:
        sys.exit("a wrong key did not stop the run")
    os.environ["LLAMA_KEY"] = KEY
    with warnings.catch_warnings(action="error", category=evalferry.EvalferryWarning):
        results = json.loads(evalferry.run(EXAMPLES / "scores.csv", **options)[-1].path.read_bytes())["results"]
    grades = [result["grader_results"][0] for result in results]
    assert evalferry.validate(out, strict=True) and len({graded["score"] for graded in grades}) > 100
    assert all((graded["score"] > 0.5) == (graded["metadata"]["evalferry.reply"] == "Yes") for graded in grades)
    print(f"{len(grades)} samples, each scored from its verdict's log-probabilities.")
    print(evalferry.compare(out, metric=["auroc", "latency_p50", "latency_p95"]))


def main() -> None:
    if (program := shutil.which("llama-server")) is None:
        sys.exit(
            "llama-server is not on the PATH; install llama.cpp, as with: micromamba install -c conda-forge llama.cpp"
        )
    with tempfile.TemporaryDirectory() as scratch:
        convert(model := Path(scratch, "model.gguf"))
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        command = [program, "-m", model, "--host", "127.0.0.1", "--port", str(port), "-c", "2048", "--api-key", KEY]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
            try:
                wait_for(f"http://127.0.0.1:{port}", server)
                check(f"http://127.0.0.1:{port}", Path(scratch, "out"))
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
