#include "python/native/host.h"

#include <cstdint>
#include <functional>
#include <utility>
#include "python/native/frames.h"
#include "python/native/runtime.h"

namespace rankcheck::python {
namespace {

py::object new_rank_state(const Rank& rank) {
  static const py::handle type =
      py::object(py::module_::import("rankcheck._rank_state").attr("RankState")).release();
  const NodePlace node = RankContext::current().announced_node();
  return type(rank.rank, rank.world_size, py::make_tuple(node.rank, node.size),
              !rank.device.is_cpu());
}

class PythonHost final : public RankHost {
 public:
  explicit PythonHost(const Rank& rank) : state_(keep(new_rank_state(rank))) {}

  void seed(std::uint32_t value) override {
    with_python([&] { state_->attr("seed")(value); });
  }

  void while_others_run(const std::function<void()>& wait) override {
    with_python([&] {
      state_->attr("pause")();
      {
        const py::gil_scoped_release others_may_run;
        wait();
      }
      state_->attr("resume")();
    });
  }

  CallOrigin origin() override { return with_python(current_origin); }

  std::uint64_t code_point() override {
    return with_python([] { return code_point_of(subjects_frame()); });
  }

  SourcePlace code_place() override {
    return with_python([] {
      return place_of(
          py::module_::import("rankcheck._places").attr("expression_of")(subjects_frame()));
    });
  }

 private:
  Handle state_;
};

// A thread's Python state would otherwise be made and destroyed around each call.
void keep_thread_state() {
  thread_local bool kept = false;
  if (std::exchange(kept, true)) return;
  py::gil_scoped_acquire gil;
  gil.inc_ref();
}

}  // namespace

std::shared_ptr<RankHost> make_host(const Rank& rank) {
  keep_thread_state();
  return with_python([&] { return std::make_shared<PythonHost>(rank); });
}

}  // namespace rankcheck::python
