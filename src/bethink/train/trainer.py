"""The model being trained. Only this file imports torch."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import peft
import torch
import transformers

from bethink import SetupError
from bethink.core.messages import Json
from bethink.models.local.llama import TAUGHT_ON, thread_count
from bethink.train.dataset import Pack

_RANK = 16
_SHORT = 768  # tokens; up to this, plain attention is quicker on a CPU than the fused kind
_LONG = 1536  # tokens; past this, activations are checkpointed


class Trainer:
    """The embeddings are frozen. With `layers`, so is all but that many top layers."""

    def __init__(self, base: Path, *, lora: bool, layers: int | None) -> None:
        torch.manual_seed(0)
        torch.set_num_threads(thread_count())
        transformers.logging.disable_progress_bar()
        self._base, self._checkpointing, self.device = base, False, _device()
        try:
            model = transformers.AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)
        except OSError as error:
            raise SetupError(f"cannot load the model in {base}: {error}") from error
        depth = model.config.num_hidden_layers
        trained = list(range(depth))[-(layers or depth) :]
        model.requires_grad_(False)
        if lora:
            linear = r".*\.layers\.(" + "|".join(map(str, trained)) + r")\..*_proj"
            settings = peft.LoraConfig(r=_RANK, lora_alpha=2 * _RANK, target_modules=linear)
            model = peft.get_peft_model(model, settings)
        else:
            model.model.layers[trained[0] :].requires_grad_(True)
        self._model: Any = model.to(self.device)
        self._weights = {n: p for n, p in model.named_parameters() if p.requires_grad}
        self._optimizer = torch.optim.AdamW(
            self._weights.values(), betas=(0.9, 0.98), weight_decay=0, fused=True
        )

    def step(self, pack: Pack, rate: float) -> float:
        """Returns the loss before the update."""
        self._model.train()
        self._set_checkpointing(len(pack.tokens) > _LONG)
        self._optimizer.zero_grad()
        loss = self._score(pack)[0].mean()
        loss.backward()
        if torch.nn.utils.clip_grad_norm_(self._weights.values(), 1).isfinite():
            self._optimizer.param_groups[0]["lr"] = rate
            self._optimizer.step()
        return float(loss.item())

    def test(self, packs: Sequence[Pack]) -> tuple[float, list[bool]]:
        """The loss, and for each reply whether greedy decoding reproduces it."""
        self._model.eval()
        losses, exact = [], list[bool]()
        with torch.no_grad():
            for pack in packs:
                loss, is_right = self._score(pack)
                losses.append(loss)
                lengths = [end - start for start, end in pack.replies]
                exact += (bool(reply.all()) for reply in is_right.split(lengths))
        return float(torch.cat(losses).mean()), exact

    def save_checkpoint(self, path: Path, progress: Json) -> None:
        with path.open("wb") as file:
            torch.save([progress, self._weights, self._optimizer.state_dict()], file)

    def load_checkpoint(self, path: Path) -> Json:
        try:
            progress, weights, moments = torch.load(path, self.device, weights_only=True)
        except Exception as error:
            raise SetupError(f"{path} is damaged: delete it to begin again") from error
        self._model.load_state_dict(weights, strict=False)
        self._optimizer.load_state_dict(moments)
        return progress

    def save(self, folder: Path, taught_on: int) -> None:
        """As safetensors, with any adapter merged in. Training cannot continue after this."""
        model = self._model
        model = model.merge_and_unload() if isinstance(model, peft.PeftModel) else model
        model.to("cpu", torch.float16).save_pretrained(folder)
        for file in (*self._base.glob("tokenizer*.json"), *self._base.glob("*.jinja")):
            shutil.copyfile(file, folder / file.name)
        config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
        (folder / "config.json").write_text(json.dumps(config | {TAUGHT_ON: taught_on}, indent=2))

    def _score(self, pack: Pack) -> tuple[Any, Any]:
        """For each target token: its loss, and whether it was the likeliest."""
        taught = [index for start, end in pack.replies for index in range(start, end)]
        tokens, positions, indices = (
            torch.tensor(one, device=self.device) for one in (pack.tokens, pack.positions, taught)
        )
        is_short = self.device == "cpu" and len(tokens) <= _SHORT
        self._model.set_attn_implementation("eager" if is_short else "sdpa")
        with torch.autocast(self.device, torch.bfloat16, enabled=_has_bf16(self.device)):
            output = self._model(
                input_ids=tokens[None],
                position_ids=positions[None],
                attention_mask=self._mask(pack),
                logits_to_keep=indices - 1,  # the vocabulary is a fifth of the work
                use_cache=False,
            )
        logits, wanted = output.logits[0].float(), tokens[indices]
        losses = torch.nn.functional.cross_entropy(logits, wanted, reduction="none")
        return losses, logits.argmax(-1) == wanted

    def _mask(self, pack: Pack) -> Any:
        """A token attends to the shared prefix, and to earlier tokens of its own sample."""
        if pack.sample_ids[-1] == 1:
            return None
        sample_ids = torch.tensor(pack.sample_ids, device=self.device)
        seen = ((sample_ids[None] == sample_ids[:, None]) | (sample_ids[None] == 0)).tril()
        return torch.where(seen, 0.0, -torch.inf)[None, None]

    def _set_checkpointing(self, wanted: bool) -> None:
        if wanted and not self._checkpointing:
            self._model.activation_checkpointing_enable({"use_reentrant": False})
        elif self._checkpointing and not wanted:
            self._model.activation_checkpointing_disable()
        self._checkpointing = wanted


def _device() -> str:
    return "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu"


def _has_bf16(device: str) -> bool:
    """Only in hardware: emulated bfloat16 is slower than float32."""
    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
