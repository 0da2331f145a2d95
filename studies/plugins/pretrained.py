"""A model plug-in: a frozen backbone from timm, with a head to train. Needs `pip install timm`."""

import timm
from torch import Tensor, nn
from torch.nn import functional


class Pretrained(nn.Module):
    """Takes pixels of 0-1, so leave the dataset's `mean` and `std` out."""

    def __init__(self, num_classes: int, name: str = "resnet18.a1_in1k", side: int = 224) -> None:
        super().__init__()
        self.backbone = timm.create_model(name, pretrained=True, num_classes=0)
        self.backbone.requires_grad_(False)  # frozen weights are never sent
        self.head = nn.Linear(self.backbone.num_features, num_classes)
        self.side = side

    def train(self, mode: bool = True) -> "Pretrained":
        """The backbone keeps the BatchNorm statistics that it came with."""
        super().train(mode)
        self.backbone.eval()
        return self

    def forward(self, images: Tensor) -> Tensor:
        images = functional.interpolate(images, self.side, mode="bilinear").expand(-1, 3, -1, -1)
        settings = self.backbone.pretrained_cfg
        mean, std = (images.new_tensor(settings[key]).view(3, 1, 1) for key in ("mean", "std"))
        return self.head(self.backbone((images - mean) / std))
