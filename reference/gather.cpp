#include "rankcheck/subject.h"

namespace rankcheck::reference {
namespace {

// On one device, all the rows are there already.
at::Tensor gather(const Rank& batch) {
  return batch.tensor("x");
}

const bool kGatherRegistered = register_family({
    .name = "gather",
    .signature = {.inputs = {rows("x", {"d"})}, .output = Signature::Output::all_rows},
    .reference = stateless(gather),
});

}  // namespace
}  // namespace rankcheck::reference
