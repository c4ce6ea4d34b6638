#include "python/native/runtime.h"

#include <unistd.h>

#include <utility>

#include "harness/base/interrupt.h"
#include "harness/calls/rank_context.h"
#include "harness/calls/run_setup.h"
#include "python/native/host.h"
#include "rankcheck/errors.h"
#include "rankcheck/subject.h"

namespace rankcheck::python {
namespace {

py::object borrowed(const Rank& rank) {
  return py::cast(&rank, py::return_value_policy::reference);
}

class PythonInstance final : public Instance {
 public:
  explicit PythonInstance(Handle instance)
      : instance_(std::move(instance)), has_state_(instance_->attr("has_state").cast<bool>()) {}

  NamedTensors step(const Rank& rank) override {
    return with_python(
        [&] { return instance_->attr("step")(borrowed(rank)).cast<NamedTensors>(); });
  }

  State state() override {
    if (!has_state_) return {};
    return with_python([&] {
      State own;
      using Names = std::vector<std::string>;
      std::tie(own.parameters, own.buffers, own.synced_parameters, own.local_buffers,
               own.optimizer) =
          instance_->attr("state")()
              .cast<std::tuple<NamedTensors, NamedTensors, NamedTensors, Names, NamedTensors>>();
      return own;
    });
  }

  // From Python, so that an exception in a custom backward keeps its traceback.
  void backward(const std::vector<at::Tensor>& roots,
                const std::vector<at::Tensor>& gradients) override {
    with_python([&] { instance_->attr("backward")(roots, gradients); });
  }

 private:
  Handle instance_;
  bool has_state_;
};

int fork_worker() {
  const int child = fork_interpreter();
  if (child == 0) prepare_process();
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

void prepare_process() {
  with_python([&] { py::module_::import("rankcheck._process").attr("prepare_process")(); });
}

Handle keep(py::object object) {
  return {new py::object(std::move(object)), [](const py::object* kept) {
            const py::gil_scoped_acquire gil;
            delete kept;
          }};
}

void rethrow(const py::error_already_set& error) {
  const py::module_ errors = py::module_::import("rankcheck._errors");
  const py::object trace = error.trace() ? error.trace() : py::none();
  const auto [type, message, traceback] =
      errors.attr("describe")(error.value(), trace)
          .cast<std::tuple<std::string, std::string, std::string>>();
  if (error.matches(errors.attr("UsageError"))) throw UsageError(message);
  if (error.matches(PyExc_KeyboardInterrupt)) throw Interrupted();
  if (const RankContext* context = RankContext::find();
      context != nullptr && context->host != nullptr) {
    py::module_::import("rankcheck._rank_state")
        .attr("look_at_exception")(error.value(), trace, !context->device.is_cpu());
  }
  Raised raised{
      .type = type,
      .message = message,
      .traceback = traceback,
      .loses_device = error.matches(py::module_::import("torch").attr("AcceleratorError"))};
  for (const py::handle each : py::module_::import("rankcheck._origins").attr("frames_of")(trace)) {
    Frame& frame = raised.frames.emplace_back();
    std::tie(frame.place.file, frame.place.line, frame.function, frame.code, frame.is_users) =
        each.cast<std::tuple<std::string, int, std::string, std::string, bool>>();
  }
  throw SubjectError(std::move(raised));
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
  const py::object hosted =
      py::module_::import("rankcheck._runtime").attr("Hosted")(implementation);
  return {
      .build =
          [kept = keep(hosted)](const Rank& rank) {
            return with_python([&] {
              return std::make_shared<PythonInstance>(keep(kept->attr("build")(borrowed(rank))));
            });
          },
      .stateful = implementation.attr("stateful").cast<bool>(),
      .host = make_host,
      .fork = fork_worker,
      .write_script =
          [kept = keep(hosted)](const std::string& reproduction) {
            return with_python([&] {
              return kept->attr("write_script")(reproduction, RunSetup::current().needs.stand_in)
                  .cast<std::string>();
            });
          }};
}

}  // namespace rankcheck::python
