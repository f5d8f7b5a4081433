"""The network under training. Only this file knows torch."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import peft
import torch
import transformers

from bethink.core.errors import SetupError
from bethink.core.messages import Json
from bethink.models.local.llama import TAUGHT_ON, thread_count
from bethink.train.texts import Pack

_RANK = 16
_SHORT = 768  # tokens; up to this, plain attention is quicker on a CPU than the fused kind
_LONG = 1536  # tokens; past this, activations are computed again rather than kept


class Student:
    """The embeddings are never trained, nor any but the top `layers`, if that is given."""

    def __init__(self, base: Path, *, lora: bool, layers: int | None) -> None:
        torch.manual_seed(0)
        torch.set_num_threads(thread_count())
        transformers.logging.disable_progress_bar()
        self._base, self._recomputes, self.device = base, False, _device()
        try:
            network = transformers.AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)
        except OSError as error:
            raise SetupError(f"cannot load the model in {base}: {error}") from error
        depth = network.config.num_hidden_layers
        trained = list(range(depth))[-(layers or depth) :]
        network.requires_grad_(False)
        if lora:
            linear = r".*\.layers\.(" + "|".join(map(str, trained)) + r")\..*_proj"
            settings = peft.LoraConfig(r=_RANK, lora_alpha=2 * _RANK, target_modules=linear)
            network = peft.get_peft_model(network, settings)
        else:
            network.model.layers[trained[0] :].requires_grad_(True)
        self._network: Any = network.to(self.device)
        self._weights = {n: p for n, p in network.named_parameters() if p.requires_grad}
        self._optimizer = torch.optim.AdamW(
            self._weights.values(), betas=(0.9, 0.98), weight_decay=0, fused=True
        )

    def learn(self, pack: Pack, rate: float) -> float:
        """One step. Gives the loss before it."""
        self._network.train()
        self._recompute(len(pack.tokens) > _LONG)
        self._optimizer.zero_grad()
        loss = self._score(pack)[0].mean()
        loss.backward()
        if torch.nn.utils.clip_grad_norm_(self._weights.values(), 1).isfinite():
            self._optimizer.param_groups[0]["lr"] = rate
            self._optimizer.step()
        return float(loss.item())

    def test(self, packs: Sequence[Pack]) -> tuple[float, list[bool]]:
        """The loss, and for each reply whether it is just what the model would write."""
        self._network.eval()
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
        self._network.load_state_dict(weights, strict=False)
        self._optimizer.load_state_dict(moments)
        return progress

    def save(self, folder: Path, taught_on: int) -> None:
        """As safetensors, with any adapter merged in. It can learn no more after this."""
        network = self._network
        network = network.merge_and_unload() if isinstance(network, peft.PeftModel) else network
        network.to("cpu", torch.float16).save_pretrained(folder)
        for file in (*self._base.glob("tokenizer*.json"), *self._base.glob("*.jinja")):
            shutil.copyfile(file, folder / file.name)
        config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
        (folder / "config.json").write_text(json.dumps(config | {TAUGHT_ON: taught_on}, indent=2))

    def _score(self, pack: Pack) -> tuple[Any, Any]:
        """For each token that is taught: its loss, and whether it was the likeliest."""
        taught = [place for start, end in pack.replies for place in range(start, end)]
        tokens, positions, places = (
            torch.tensor(one, device=self.device) for one in (pack.tokens, pack.positions, taught)
        )
        is_short = self.device == "cpu" and len(tokens) <= _SHORT
        self._network.set_attn_implementation("eager" if is_short else "sdpa")
        with torch.autocast(self.device, torch.bfloat16, enabled=_has_bf16(self.device)):
            output = self._network(
                input_ids=tokens[None],
                position_ids=positions[None],
                attention_mask=self._mask(pack),
                logits_to_keep=places - 1,  # the vocabulary is a fifth of the work
                use_cache=False,
            )
        logits, wanted = output.logits[0].float(), tokens[places]
        losses = torch.nn.functional.cross_entropy(logits, wanted, reduction="none")
        return losses, logits.argmax(-1) == wanted

    def _mask(self, pack: Pack) -> Any:
        """A token sees the shared start, and what is before it in its own sample."""
        if pack.owners[-1] == 1:
            return None
        owners = torch.tensor(pack.owners, device=self.device)
        seen = ((owners[None] == owners[:, None]) | (owners[None] == 0)).tril()
        return torch.where(seen, 0.0, -torch.inf)[None, None]

    def _recompute(self, wanted: bool) -> None:
        if wanted and not self._recomputes:
            self._network.activation_checkpointing_enable({"use_reentrant": False})
        elif self._recomputes and not wanted:
            self._network.activation_checkpointing_disable()
        self._recomputes = wanted


def _device() -> str:
    return "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu"


def _has_bf16(device: str) -> bool:
    """In hardware, where it is several times as fast. Emulated, it is slower."""
    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
