"""An encoder that transformers runs."""

from torch import Tensor

from trainers.backends.torch.parts import Batch, EncoderModule
from trainers.config.training import ComputeOptions
from trainers.models.encoders.hugging_face import HuggingFaceEncoder


class HuggingFaceModule(EncoderModule):
    uses_all_parameters = False  # it may have a pooler of its own

    def __init__(self, spec: HuggingFaceEncoder, options: ComputeOptions) -> None:
        from trainers.models.pretrained.auto_model import HuggingFaceNetwork  # transformers is slow to import

        super().__init__()
        self.encoder = HuggingFaceNetwork(spec, options.gradient_checkpointing)

    def forward(self, batch: Batch) -> Tensor:
        return self.encoder(batch["input_ids"], batch["attention_mask"], batch.get("token_type_ids"))

    def word_embeddings(self) -> Tensor:
        return self.encoder.model.get_input_embeddings().weight
