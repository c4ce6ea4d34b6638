#include "python/native/habits.h"

#include "harness/calls/backend_name.h"
#include "harness/calls/group.h"
#include "harness/calls/run_setup.h"
#include "harness/simulator/lone_rank.h"
#include "python/native/runtime.h"

namespace rankcheck::python {
namespace {

class PythonSubjectRuntime final : public Runtime {
 public:
  explicit PythonSubjectRuntime(const py::handle& declared)
      : own_(keep(py::module_::import("rankcheck._runtime").attr("Runtime")(declared))) {}

  bool watch_state() override {
    if (!can_watch_) can_watch_ = call<bool>("watch_state");
    return *can_watch_;
  }
  bool has_kept_state() override { return call<bool>("has_kept_state"); }

  std::set<std::string> take_late_imports() override {
    return call<std::set<std::string>>("take_late_imports");
  }
  void import_ahead(const std::set<std::string>& modules) override {
    if (!modules.empty()) call<void>("import_ahead", std::vector(modules.begin(), modules.end()));
  }

  void debug(const DebugRequest& request) override {
    call<void>("debug", request.rank, request.at_start, request.at_exception, request.at_place.file,
               request.at_place.line);
  }

 private:
  template <typename Result, typename... Arguments>
  Result call(const char* method, const Arguments&... arguments) {
    return with_python([&] { return own_->attr(method)(arguments...).template cast<Result>(); });
  }

  Handle own_;
  std::optional<bool> can_watch_;
};

Remarks& remarks() {
  return RunSetup::current().remarks;
}

}  // namespace

std::shared_ptr<Runtime> runtime_of(const py::handle& declared) {
  return std::make_shared<PythonSubjectRuntime>(declared);
}

void bind_habits(py::module_& native) {
  native.def("note", [](const std::string& text) { remarks().notes.insert(text); });
  native.def("want_stand_in", [] { remarks().wants_stand_in = true; });
  native.def("want_own_process", [] { remarks().wants_own_process = true; });
  native.def("meet_breakpoint", [] { remarks().met_breakpoint = true; });
  native.def("cannot_run", [](const std::string& reason) { remarks().cannot_run = reason; });

  native.def("backend_of",
             [](const Group& group) { return announced_backend(spec_of(group), true); });
  native.def("ask_for_world_backend", ask_for_world_backend);
  native.def("begin_batch", [](int messages) { RankContext::current().begin_batch(messages); });
  native.def("destroy_group", [](const Group& group) {
    if (RankContext* context = RankContext::find())
      context->destroyed_groups.insert(&spec_of(group));
  });
  native.def("owns_steps", [] { return RunSetup::current().needs.owns_steps; });
  native.def("is_watching_optimizers", [] {
    const RankContext* context = RankContext::find();
    return context != nullptr && context->optimizer_watch != nullptr;
  });
  native.def("optimizer_has_communicated",
             [] { RankContext::current().optimizer_watch->step_has_communicated(); });
  native.def("calls", [] { return RankContext::current().calls; });
  native.def("questions", [] { return RankContext::current().questions; });
  py::class_<LoneRank>(native, "LoneRank").def(py::init());
}

}  // namespace rankcheck::python
