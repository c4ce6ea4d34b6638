#include "python/native/host.h"

#include <cstdlib>
#include <string>
#include <utility>

#include "python/native/frames.h"
#include "python/native/random_state.h"
#include "python/native/runtime.h"

namespace rankcheck::python {
namespace {

// As an assignment to os.environ, which is too slow for every change of rank.
void set_variable(const char* name, int number) {
  static const py::handle variables =
      py::object(py::module_::import("os").attr("environ").attr("_data")).release();
  const std::string value = std::to_string(number);
  variables[py::bytes(name)] = py::bytes(value);
  setenv(name, value.c_str(), /*replace=*/1);
}

// Returns what makes a new rankcheck._torch_hooks.RankGroups current.
py::object new_groups(int world_size) {
  static const py::handle type =
      py::object(py::module_::import("rankcheck._torch_hooks").attr("RankGroups")).release();
  return type(world_size).attr("become_current");
}

class PythonHost final : public RankHost {
 public:
  explicit PythonHost(const Rank& rank)
      : rank_(rank.rank), make_groups_current_(keep(new_groups(rank.world_size))) {
    set_variable("WORLD_SIZE", rank.world_size);
    set_variable("LOCAL_WORLD_SIZE", rank.world_size);
    become_current();
  }

  void seed(std::uint32_t value) override {
    with_python([&] { random_.seed(value); });
  }

  void while_others_run(const std::function<void()>& wait) override {
    with_python([&] {
      random_.save();
      {
        const py::gil_scoped_release others_may_run;
        wait();
      }
      become_current();
      random_.restore();
    });
  }

  std::string location() override { return with_python(current_location); }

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
  void become_current() const {
    set_variable("RANK", rank_);
    set_variable("LOCAL_RANK", rank_);
    (*make_groups_current_)();
  }

  int rank_;
  Handle make_groups_current_;
  RandomState random_;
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
