#pragma once

#include <ATen/ATen.h>

// One rank's CLIP loss, given all ranks' rows. The subject and the bare loop of speed.py share it.
inline at::Tensor plain_clip(const at::Tensor& image, const at::Tensor& text,
                             const at::Tensor& all_images, const at::Tensor& all_texts,
                             const at::Tensor& scale, std::int64_t rank) {
  const at::Tensor labels =
      at::arange(image.size(0), at::device(image.device())) + rank * image.size(0);
  return (at::cross_entropy_loss(scale * image.mm(all_texts.t()), labels) +
          at::cross_entropy_loss(scale * text.mm(all_images.t()), labels)) /
         2;
}
