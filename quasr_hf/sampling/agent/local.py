"""A transformers model on this machine, constrained to write only what the schema allows."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional
from transformers import AutoModelForCausalLM, AutoTokenizer, GenerationConfig

from quasr_hf.errors import QuasrError, needing_extra
from quasr_hf.sampling.agent.asking import Messages
from quasr_hf.sampling.agent.schema import paired_schema
from quasr_hf.sampling.registry import Sampler
from quasr_hf.whisper.cache import load_auto_model, load_pretrained
from quasr_hf.whisper.hardware import compute_dtype

MOST_NEW_TOKENS = 600


class LocalModel:
    def __init__(self, name: str, device: torch.device) -> None:
        with needing_extra("agent"):
            from llguidance.hf import from_tokenizer
        advice = "Give --agent-model a chat model's Hub id or folder, with a connection the first time."
        try:
            self._tokenizer = load_pretrained(
                AutoTokenizer.from_pretrained, name, "tokenizer_config.json", "tokenizer.json", trust_remote_code=False
            )
            if not self._tokenizer.chat_template:
                raise QuasrError("it has no chat template")
            model = load_auto_model(AutoModelForCausalLM, name, dtype=compute_dtype(device), trust_remote_code=False)
            self._vocabulary = from_tokenizer(self._tokenizer)
        except (OSError, ValueError) as error:
            raise QuasrError(f'Could not load the agent "{name}" ({str(error).splitlines()[0]}). {advice}') from error
        self._model = model.to(device).eval()

    def reply(self, messages: Messages, offer: Sequence[Sampler]) -> str:
        """Greedy. One that is cut off at the limit is returned as it is, and fails to parse."""
        from llguidance import LLMatcher

        schema = paired_schema(offer) | {"x-guidance": {"whitespace_flexible": False}}
        matcher = LLMatcher(self._vocabulary, LLMatcher.grammar_from_json_schema(schema), log_level=0)
        prompt = self._tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
        length = prompt["input_ids"].shape[1]

        def constrain(tokens: Tensor, scores: Tensor) -> Tensor:
            if tokens.shape[1] > length:
                matcher.consume_token(int(tokens[0, -1]))
            allowed = torch.frombuffer(bytearray(matcher.compute_logit_bias()), dtype=torch.uint8)
            allowed = functional.pad(allowed, (0, scores.shape[1] - len(allowed)))  # a model may have spare rows
            return scores.masked_fill((allowed == 0).to(scores.device), -torch.inf)

        end = self._tokenizer.eos_token_id
        settings = GenerationConfig(do_sample=False, max_new_tokens=MOST_NEW_TOKENS, eos_token_id=end, pad_token_id=end)
        written = self._model.generate(
            **prompt.to(self._model.device), generation_config=settings, logits_processor=[constrain]
        )
        return self._tokenizer.decode(written[0, length:], skip_special_tokens=True)
