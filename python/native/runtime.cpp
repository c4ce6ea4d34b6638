#include "python/native/runtime.h"

#include <unistd.h>

#include <utility>

#include "harness/runner/interrupt.h"
#include "harness/world/group.h"
#include "harness/world/rank_context.h"
#include "python/native/frames.h"
#include "rankcheck/errors.h"
#include "rankcheck/subject.h"

namespace rankcheck::python {
namespace {

py::object borrowed(const Rank& rank) {
  return py::cast(&rank, py::return_value_policy::reference);
}

class PythonHost final : public RankHost {
 public:
  explicit PythonHost(const Rank& rank)
      : host_(with_python([&] {
          return keep(
              py::module_::import("rankcheck._host").attr("Host")(rank.rank, rank.world_size));
        })) {}

  void seed(std::uint32_t value) override {
    with_python([&] { host_->attr("seed")(value); });
  }

  void while_others_run(const std::function<void()>& wait) override {
    with_python([&] {
      host_->attr("suspend")();
      {
        const py::gil_scoped_release others_may_run;
        wait();
      }
      host_->attr("resume")();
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
  Handle host_;
};

class PythonInstance final : public Instance {
 public:
  explicit PythonInstance(Handle instance) : instance_(std::move(instance)) {}

  NamedTensors step(const Rank& rank) override {
    return with_python(
        [&] { return instance_->attr("step")(borrowed(rank)).cast<NamedTensors>(); });
  }

  State state() override {
    return with_python([&] {
      const auto list = [&](const char* name) {
        return instance_->attr(name)().cast<NamedTensors>();
      };
      return State{.parameters = list("parameters"),
                   .buffers = list("buffers"),
                   .synced_parameters = list("synced_parameters")};
    });
  }

  // From Python, so that an exception in a custom backward keeps its traceback.
  void backward(const std::vector<at::Tensor>& roots,
                const std::vector<at::Tensor>& gradients) override {
    with_python([&] { instance_->attr("backward")(roots, gradients); });
  }

 private:
  Handle instance_;
};

// A thread's Python state would otherwise be made and destroyed around each call.
void keep_thread_state() {
  thread_local bool kept = false;
  if (std::exchange(kept, true)) return;
  py::gil_scoped_acquire gil;
  gil.inc_ref();
}

int fork_worker() {
  const int child = fork_interpreter();
  if (child == 0) prepare_process(kBackendName);
  return child;
}

}  // namespace

int fork_interpreter() {
  const py::gil_scoped_acquire gil;
  PyOS_BeforeFork();
  const int child = fork();
  if (child == 0) {
    PyOS_AfterFork_Child();
  } else {
    PyOS_AfterFork_Parent();
  }
  return child;
}

void prepare_process(const std::string& backend) {
  with_python([&] { py::module_::import("rankcheck._host").attr("prepare_process")(backend); });
}

Handle keep(py::object object) {
  return {new py::object(std::move(object)), [](const py::object* kept) {
            const py::gil_scoped_acquire gil;
            delete kept;
          }};
}

void rethrow(const py::error_already_set& error) {
  const py::module_ errors = py::module_::import("rankcheck._errors");
  const auto [type, message, traceback] =
      errors.attr("describe")(error.value(), error.trace() ? error.trace() : py::none())
          .cast<std::tuple<std::string, std::string, std::string>>();
  if (error.matches(errors.attr("UsageError"))) throw UsageError(message);
  if (error.matches(PyExc_KeyboardInterrupt)) throw Interrupted();
  throw SubjectError(type, message, traceback);
}

SourcePlace place_of(const py::handle& place) {
  const auto number = [&](const char* name) { return place.attr(name).cast<int>(); };
  return {.file = place.attr("file").cast<std::string>(),
          .line = number("line"),
          .column = number("column"),
          .end_line = number("end_line"),
          .end_column = number("end_column")};
}

Factory factory_of(const py::object& implementation) {
  return {
      .build =
          [kept = keep(implementation)](const Rank& rank) {
            return with_python([&] {
              return std::make_shared<PythonInstance>(keep(kept->attr("build")(borrowed(rank))));
            });
          },
      .stateful = implementation.attr("stateful").cast<bool>(),
      .host =
          [](const Rank& rank) {
            keep_thread_state();
            return std::make_shared<PythonHost>(rank);
          },
      .fork = fork_worker,
      .write_script =
          [kept = keep(implementation)](const std::string& reproduction) {
            return with_python([&] {
              return py::module_::import("rankcheck._script")
                  .attr("write")(*kept, reproduction)
                  .cast<std::string>();
            });
          }};
}

}  // namespace rankcheck::python
