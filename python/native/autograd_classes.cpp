#include "python/native/autograd_classes.h"

#include <torch/csrc/utils/pycfunction_helpers.h>

namespace rankcheck::python {
namespace {

PyObject* apply_hook = nullptr;

PyObject* call_apply_hook(PyObject* kind, PyObject* arguments, PyObject* keywords) {
  const auto bound = py::reinterpret_steal<py::object>(PyMethod_New(apply_hook, kind));
  return bound ? PyObject_Call(bound.ptr(), arguments, keywords) : nullptr;
}

}  // namespace

// In newer PyTorch an alias is bound straight to the C function, so no attribute that could be
// replaced lies on its way. But all aliases share one entry of the base class's method table.
py::object intercept_apply(const py::type& base, const py::function& hook) {
  const py::object method = base.attr("apply");
  PyMethodDef& entry = *reinterpret_cast<PyCFunctionObject*>(method.ptr())->m_ml;
  TORCH_CHECK((entry.ml_flags & METH_VARARGS) != 0,
              "this PyTorch calls Function.apply in a way that rankcheck does not know");
  static PyMethodDef original = entry;
  apply_hook = hook.inc_ref().ptr();
  entry.ml_meth = castPyCFunctionWithKeywords(call_apply_hook);
  entry.ml_flags |= METH_KEYWORDS;
  return py::reinterpret_steal<py::object>(
      PyDescr_NewClassMethod(reinterpret_cast<PyTypeObject*>(base.ptr()), &original));
}

}  // namespace rankcheck::python
