"""Lightning's Trainer with the defaults that RL4CO's scripts count on."""

from typing import Any

import torch
from lightning import Trainer


def choose_precision(accelerator: Any) -> Any:
    """Mixed bfloat16 on a GPU that has it, and float32 elsewhere."""
    on_gpu = accelerator in ("auto", "gpu", "cuda") and torch.cuda.is_available()
    return "bf16-mixed" if on_gpu and torch.cuda.is_bf16_supported() else "32-true"


class RL4COTrainer(Trainer):
    """Clips gradients at norm 1, and by default uses `choose_precision`. The stock Trainer works as well."""

    def __init__(
        self,
        accelerator: Any = "auto",
        *,
        gradient_clip_val: float | None = 1.0,
        precision: Any = "auto",
        matmul_precision: str | None = None,
        **kwargs: Any,
    ) -> None:
        if matmul_precision is not None:
            torch.set_float32_matmul_precision(matmul_precision)
        precision = choose_precision(accelerator) if precision == "auto" else precision
        super().__init__(
            accelerator=accelerator, gradient_clip_val=gradient_clip_val, precision=precision, **kwargs
        )
