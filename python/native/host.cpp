#include "python/native/host.h"

#include <cstdint>
#include <functional>
#include <utility>
#include "harness/calls/run_setup.h"
#include "python/native/frames.h"
#include "python/native/runtime.h"

namespace rankcheck::python {
namespace {

py::object new_rank_state(const Rank& rank) {
  static const py::handle type =
      py::object(py::module_::import("rankcheck._rank_state").attr("RankState")).release();
  const NodePlace node = RankContext::current().announced_node();
  const Needs& needs = RunSetup::current().needs;
  return type(rank.rank, rank.world_size, py::make_tuple(node.rank, node.size),
              !rank.device.is_cpu(), needs.stand_in, needs.isolation != Isolation::threads);
}

py::object dtensors() {
  return py::module_::import("rankcheck._torch_dtensors");
}

class PythonHost final : public RankHost {
 public:
  explicit PythonHost(const Rank& rank) : state_(keep(new_rank_state(rank))) {}

  ~PythonHost() override {
    const PyGILState_STATE gil = PyGILState_Ensure();
    PyObject* result = PyObject_CallMethod(state_->ptr(), "close", nullptr);
    if (result == nullptr) PyErr_WriteUnraisable(state_->ptr());
    Py_XDECREF(result);
    PyGILState_Release(gil);
  }

  PythonHost(const PythonHost&) = delete;
  PythonHost& operator=(const PythonHost&) = delete;

  void seed(std::uint32_t value) override {
    with_python([&] { state_->attr("seed")(value); });
  }

  void while_others_run(const std::function<void()>& wait) override {
    with_python([&] {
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

  bool is_on_host(const at::Tensor& tensor) override {
    return with_python([&] { return state_->attr("is_on_host")(tensor).cast<bool>(); });
  }

  at::Tensor whole_of(const at::Tensor& tensor) override {
    return with_python([&] { return dtensors().attr("whole_of")(tensor).cast<at::Tensor>(); });
  }

  void assign_whole(const at::Tensor& tensor, const at::Tensor& values) override {
    with_python([&] { dtensors().attr("assign_whole")(tensor, values); });
  }

  bool is_uneven_beyond(const at::Tensor& tensor, const std::vector<std::string>& axes) override {
    return with_python(
        [&] { return dtensors().attr("is_uneven_beyond")(tensor, axes).cast<bool>(); });
  }

  bool has_other_threads() override {
    return with_python([&] { return state_->attr("has_other_threads")().cast<bool>(); });
  }

  bool has_drawn() override {
    return with_python([&] { return state_->attr("has_drawn")().cast<bool>(); });
  }

  void watch_for_numpy() override {
    with_python([&] { state_->attr("numpy_watch").attr("start")(); });
  }

  bool has_used_numpy() override {
    return with_python([&] { return state_->attr("numpy_watch").attr("stop")().cast<bool>(); });
  }

  void use_surrogates(const std::vector<std::string>& declared) override {
    with_python([&] { state_->attr("use_surrogates")(declared); });
  }

  std::set<std::string> surrogates() override {
    return with_python([&] { return state_->attr("surrogates").cast<std::set<std::string>>(); });
  }

  std::pair<std::string, bool> enclosing_function(
      const std::vector<std::string>& declared) override {
    return with_python([&] {
      return state_->attr("enclosing_function")(declared).cast<std::pair<std::string, bool>>();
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
