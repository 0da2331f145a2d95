"""A block with batch norm, or with a wide convolution: torch convolves, and kernels do the rest."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedstudy.training.engines.fused import dense_kernels as kernels
from fedstudy.training.engines.fused.arrays import aligned, flat
from fedstudy.training.engines.fused.calls import Call
from fedstudy.training.engines.fused.steps import Gradients


class DenseBlock:
    """One use of the kernels. Without batch norm, the mean is 0 and the scale is 1."""

    def __init__(self, padding: tuple[int, int], batch_norm: Call | None) -> None:
        self.padding = padding
        self.batch_norm = batch_norm
        self.uses_batch_statistics = batch_norm is not None and batch_norm.options["training"]

    def forward(
        self,
        images: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        gain: Tensor | None = None,
        offset: Tensor | None = None,
    ) -> Tensor | None:
        """None, with nothing changed, if training meets an infinity or a NaN."""
        with_gradient = torch.is_grad_enabled()
        self.images = images.detach().to(memory_format=torch.channels_last)
        with torch.no_grad():
            convolved = torch.conv2d(self.images, weight, bias, padding=self.padding)
        count, channels, height, width = convolved.shape
        self.sizes = (channels, height, width)
        self.z = flat(convolved.permute(0, 2, 3, 1))
        self.mean = np.zeros(channels)
        self.inverse_deviation = np.ones(channels)
        moments = None
        if self.uses_batch_statistics or with_gradient:
            moments = self._moments(count)
            if moments is None:
                return None
        if self.batch_norm:
            self._take_statistics(self.batch_norm.options, moments, count * height * width)
            self.batch_norm.make_repeatable()
        scale = self._scale(gain)
        shift = (0 if offset is None else flat(offset)) - self.mean * scale
        pooled = torch.empty(count, channels, height // 2, width // 2, dtype=torch.float32)
        self.winners = aligned(pooled.numel() if with_gradient else 0)
        self.chosen = aligned(len(self.winners))
        kernels.pool_kernel(*self.sizes)(
            count,
            self.z,
            scale.astype(np.float32),
            shift.astype(np.float32),
            flat(pooled),
            self.winners,
            self.chosen,
            aligned(pooled.numel() // count),
        )
        return pooled

    def backward(
        self, gradient: Tensor, inputs: tuple[Any, ...], needed: tuple[bool, ...]
    ) -> Gradients | None:
        count = gradient.shape[0]
        channels, height, width = self.sizes
        passed = aligned(len(self.winners))
        sums = np.empty((2, count * channels), np.float32)
        mean = self.mean.astype(np.float32)
        kernel = kernels.sums_kernel(*self.sizes)
        kernel(count, flat(gradient), self.winners, self.chosen, mean, passed, *sums)
        if not np.isfinite(sums).all():
            return None
        doffset, products = sums.reshape(2, count, channels).sum(axis=1, dtype=np.float64)
        dgain = products * self.inverse_deviation
        scale = self._scale(inputs[3] if self.batch_norm else None)
        if self.uses_batch_statistics:
            # Every value moves the batch's mean and variance, and so has a share of the gradient.
            values = count * height * width
            slope = -scale * dgain * self.inverse_deviation / values
            level = -scale * doffset / values
            dbias = np.zeros(channels)  # subtracting the mean cancels the convolution's bias
        else:
            slope = level = np.zeros(channels)
            dbias = scale * doffset
        dx = dweight = None
        if needed[0] or needed[1]:
            terms = np.concatenate([mean, slope, level, scale], dtype=np.float32)
            dz = torch.empty(count, height, width, channels, dtype=torch.float32)
            kernel = kernels.unpool_kernel(*self.sizes)
            kernel(count, self.z, self.winners, passed, terms, flat(dz))
            dx, dweight = self._convolve_back(dz.permute(0, 3, 1, 2), inputs[1], needed)
        vectors = (dbias, dgain, doffset) if self.batch_norm else (dbias,)
        return dx, dweight, *(torch.from_numpy(vector.astype(np.float32)) for vector in vectors)

    def _moments(self, count: int) -> tuple[np.ndarray, np.ndarray] | None:
        """Each channel's mean and variance over the batch, or None if any is not finite."""
        channels, height, width = self.sizes
        by_image = np.empty((2, count * channels), np.float32)
        kernels.moments_kernel(*self.sizes)(count, self.z, *by_image)
        if not np.isfinite(by_image).all():
            return None
        means, squares = by_image.reshape(2, count, channels).astype(np.float64)
        return means.mean(axis=0), squares.mean(axis=0) / (height * width) + means.var(axis=0)

    def _take_statistics(self, options: dict[str, Any], moments: Any, values: int) -> None:
        """Choose the mean and variance to normalise by, and update the running ones."""
        if not self.uses_batch_statistics:
            moments = [flat(options[name]) for name in ("running_mean", "running_var")]
        self.mean, variance = (moment.astype(np.float64) for moment in moments)
        with np.errstate(invalid="ignore"):  # like torch, give NaN for a negative variance
            self.inverse_deviation = 1 / np.sqrt(variance + options["eps"])
        if self.uses_batch_statistics and options["running_mean"] is not None:
            unbiased = variance * values / (values - 1)
            for name, latest in (("running_mean", self.mean), ("running_var", unbiased)):
                running = flat(options[name])
                running[:] = (1 - options["momentum"]) * running + options["momentum"] * latest

    def _scale(self, gain: Tensor | None) -> np.ndarray:
        return self.inverse_deviation if gain is None else self.inverse_deviation * flat(gain)

    def _convolve_back(self, dz: Tensor, weight: Tensor, needed: tuple[bool, ...]) -> Gradients:
        gradients = torch.ops.aten.convolution_backward.default(
            dz,
            self.images,
            weight,
            bias_sizes=None,
            stride=(1, 1),
            padding=self.padding,
            dilation=(1, 1),
            transposed=False,
            output_padding=(0, 0),
            groups=1,
            output_mask=(needed[0], needed[1], False),
        )
        return tuple(
            tensor.to(memory_format=torch.contiguous_format) if need else None
            for tensor, need in zip(gradients[:2], needed, strict=False)
        )
