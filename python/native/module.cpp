#include <cstdio>

#include "cli/main.h"
#include "harness/base/interrupt.h"
#include "harness/calls/group.h"
#include "harness/cluster/carrier.h"
#include "harness/tensors/dispatch_keys.h"
#include "harness/tensors/tensors.h"
#include "python/native/autograd_classes.h"
#include "python/native/habits.h"
#include "python/native/results.h"
#include "python/native/runtime.h"
#include "python/native/subjects.h"
#include "rankcheck/errors.h"
#include "rankcheck/model.h"

namespace rankcheck::python {
namespace {

std::shared_ptr<Carrier> connect_gloo(const RankPosition& position) {
  return make_c10d_carrier(
      position.rank, connect_to_store(position),
      [position](const c10::intrusive_ptr<c10d::Store>& store, int rank, int size) {
        return with_python([&] {
          return py::module_::import("rankcheck._torch_hooks")
              .attr("gloo_group")(store, rank, size, position.address)
              .cast<c10::intrusive_ptr<c10d::Backend>>();
        });
      });
}

// None after an interrupt.
py::object check_declared(const py::handle& declared, const std::string& target,
                          const std::map<std::string, std::string>& flags) {
  Report report;
  try {
    Subject subject = with_python([&] { return subject_of(declared); });
    subject.target = target;
    const py::gil_scoped_release workers_need_none;
    report = check_in_process(subject, flags,
                              {.fork = fork_interpreter, .prepare_rank = prepare_process});
  } catch (const UsageError& error) {
    py::set_error(py::module_::import("rankcheck._errors").attr("UsageError"), error.what());
    throw py::error_already_set();
  } catch (const Interrupted&) {
    return py::none();
  }
  return report.interrupted ? py::none() : result_of(report);
}

void bind_rank(py::module_& native) {
  py::class_<DataParallel, std::shared_ptr<DataParallel>>(native, "Model")
      .def_property_readonly("parameters", &DataParallel::parameters)
      .def("forward", [](DataParallel& model, const at::Tensor& rows) {
        return model.forward(rows, /*sync=*/false);
      });
  py::class_<Rank>(native, "Rank")
      .def_readonly("rank", &Rank::rank)
      .def_readonly("world_size", &Rank::world_size)
      .def_readonly("dtype", &Rank::dtype)
      .def_readonly("parameter_dtype", &Rank::parameter_dtype)
      .def_readonly("device", &Rank::device)
      .def_readonly("rows", &Rank::rows)
      .def_readonly("training", &Rank::training)
      .def_readonly("shards", &Rank::shards)
      .def_readonly("tensors", &Rank::tensors)
      .def_readonly("models", &Rank::models)
      .def_readonly("mesh", &Rank::mesh)
      .def_readonly("has_bare_models", &Rank::has_bare_models)
      .def("ranks_along", &Rank::ranks_along)
      .def_property_readonly("case_dtype",
                             [](const Rank& rank) { return scalar_type_of(rank.test_case->dtype); })
      .def_property_readonly("dims", [](const Rank& rank) { return rank.test_case->dims; })
      .def_property_readonly("options", [](const Rank& rank) { return rank.test_case->options; })
      .def_property_readonly("group_size",
                             [](const Rank& rank) { return rank.test_case->group_size; });
}

}  // namespace
}  // namespace rankcheck::python

PYBIND11_MODULE(_native, native) {
  using namespace rankcheck;
  register_backend({.name = "gloo", .connect = python::connect_gloo});
  python::bind_rank(native);
  python::bind_habits(native);
  native.def("make_group", make_group);
  native.def("world_group", [] { return world_group(); });
  native.def("expose", expose);
  native.def("before_optimizer_step", before_optimizer_step);
  native.def("intercept_apply", python::intercept_apply);
  native.def("tap_keys", [] { return c10::DispatchKeySet({kTapKey, kInstrumentKey}); });
  native.def("check", python::check_declared);
  native.def(
      "main",
      [](const std::vector<std::string>& arguments) {
        const int status = run_command_line(arguments, {.load = python::load_subjects,
                                                        .fork = python::fork_interpreter,
                                                        .prepare_rank = python::prepare_process});
        std::fflush(nullptr);
        return status;
      },
      py::call_guard<py::gil_scoped_release>());
}
