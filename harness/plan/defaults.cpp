#include "harness/plan/defaults.h"

#include <algorithm>
#include <set>
#include <string>
#include "harness/base/text.h"

namespace rankcheck {
namespace {

void spell_out_form(Input& input) {
  input.form.merges_first_dim = input.form.merges_first_dim || input.folded;
  if (input.numbered) input.form = numbered_rows(input.form);
  if (!input.ndim_option.empty()) input.form = axes_by_option(input.ndim_option, input.form);
  if (input.tied_to.empty()) return;
  input.form.same_as = [other = input.tied_to](const Case& test_case) {
    return as_number(test_case.options.at("tied")) == 0 ? "" : other;
  };
}

std::string micro_batch_option_of(const Signature& signature) {
  std::set<std::string> names;
  for (const auto* domains : {&signature.dims, &signature.options}) {
    for (const auto& [name, domain] : *domains) names.insert(name);
  }
  for (const Input& input : signature.inputs) {
    if (input.domain && input.dims.empty()) names.insert(input.name);
    for (const Extent& extent : input.dims) {
      if (const auto* name = std::get_if<std::string>(&extent)) names.insert(*name);
    }
  }
  const auto found = names.lower_bound("chunk");
  return found != names.end() && found->starts_with("chunk") ? *found : "";
}

}  // namespace

Signature with_defaults(Signature signature) {
  std::ranges::for_each(signature.inputs, spell_out_form);
  signature.takes_subgroups = signature.takes_subgroups || signature.is_layer();
  if (signature.mask_globs.empty()) signature.mask_globs = {"*mask"};
  if (signature.micro_batch_option.empty()) {
    signature.micro_batch_option = micro_batch_option_of(signature);
  }
  return signature;
}

}  // namespace rankcheck
