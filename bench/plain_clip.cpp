// The C++ subject of speed.py: equal shards, and nothing but a gather around the arithmetic.

#include "bench/plain_clip.h"

#include <rankcheck/subject.h>
#include <torch/csrc/autograd/custom_function.h>

namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

struct Gather : torch::autograd::Function<Gather> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& rows,
                            const rankcheck::Group& group) {
    context->saved_data["group"] = c10::IValue::make_capsule(group);
    at::Tensor own = rows.contiguous();
    at::Tensor all = own.new_empty({group->getSize() * own.size(0), own.size(1)});
    group->all_gather_single(all, own)->wait();
    return all;
  }

  static variable_list backward(AutogradContext* context, const variable_list& upstream) {
    const auto group = c10::static_intrusive_pointer_cast<c10d::ProcessGroup>(
        context->saved_data["group"].toCapsule());
    at::Tensor all = upstream.front().contiguous();
    at::Tensor own = all.new_empty({all.size(0) / group->getSize(), all.size(1)});
    group->reduce_scatter_single(own, all)->wait();
    return {own, at::Tensor()};
  }
};

at::Tensor on_a_rank(const rankcheck::Rank& rank) {
  const at::Tensor& image = rank.tensor("image");
  const at::Tensor& text = rank.tensor("text");
  const at::Tensor all_images = Gather::apply(image, rank.world);
  const at::Tensor all_texts = Gather::apply(text, rank.world);
  return plain_clip(image, text, all_images, all_texts, rank.tensor("scale"), rank.rank);
}

RANKCHECK_SUBJECT("plain_clip", {.family = "clip"}, rankcheck::stateless(on_a_rank));

}  // namespace
