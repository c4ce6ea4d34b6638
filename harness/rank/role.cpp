#include "harness/rank/role.h"

namespace rankcheck {

Role subject_role(const Plan& plan, const Case& test_case, const Batch& batch,
                  const RunOptions& options) {
  return {.plan = plan,
          .test_case = test_case,
          .batch = batch,
          .options = options,
          .factory = plan.subject.factory,
          .contract = Contract(plan, test_case, Side::subject),
          .on_gpu = plan.on_gpu,
          .is_shadowed = plan.handling.is_shadowed,
          .loads_buffers = !plan.is_own_reference(),
          // Autograd gives a sharded parameter no gradient of its own.
          .has_bare_models = plan.handling.has_raw_gradients};
}

Role reference_role(const Plan& plan, const Case& test_case, const Batch& batch,
                    const RunOptions& options) {
  if (!plan.has_reference()) {
    Role role = subject_role(plan, test_case, batch, options);
    role.in_float64 = !options.in_case_dtype;
    role.is_shadowed = role.watches_inputs = false;
    return role;
  }
  return {.plan = plan,
          .test_case = test_case,
          .batch = batch,
          .options = options,
          .factory = plan.reference,
          .contract = Contract(plan, test_case, Side::reference),
          // A family's reference is the same on any device, and quicker on the CPU.
          .on_gpu = plan.on_gpu && plan.reference_kind != Plan::Reference::family,
          .in_float64 = !options.in_case_dtype,
          .has_strides = false,
          .joins_subgroups = false,
          .replays_draws = true,
          .may_leave_backward = plan.reference_kind != Plan::Reference::itself,
          .watches_inputs = false,
          .defines_output = true,
          .has_bare_models = !options.parallelizes || plan.handling.has_raw_gradients};
}

}  // namespace rankcheck
