#include "properties/causes/scale_account.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "harness/base/text.h"
#include "harness/report/words/failures.h"

namespace rankcheck {
namespace {

std::string module_of(const QuantityKey& key) {
  return key.name.substr(0, key.name.find('.'));
}

// Where all parameters of a module fare alike, one glob stands for them.
void merge_modules(ScaleAccount& account) {
  std::vector<std::vector<QuantityKey>*> lists{&account.right, &account.otherwise_wrong};
  for (auto& [factor, keys] : account.scaled) lists.push_back(&keys);
  std::map<std::string, std::set<const void*>> lists_of_module;
  for (const auto* keys : lists) {
    for (const QuantityKey& key : *keys) lists_of_module[module_of(key)].insert(keys);
  }
  for (auto* keys : lists) {
    for (QuantityKey& key : *keys) {
      const std::string module = module_of(key);
      if (module != key.name && lists_of_module[module].size() == 1) key.name = module + ".*";
    }
    keys->erase(std::ranges::unique(*keys).begin(), keys->end());
  }
}

// "The loss and the gradients of image and text are"
std::string subject_and_verb(const std::vector<QuantityKey>& keys) {
  std::vector<std::string> phrases;
  std::vector<std::string> gradients;
  for (const QuantityKey& key : keys) {
    if (key.kind == Kind::gradient) {
      gradients.push_back(key.name);
    } else {
      phrases.push_back(describe(key));
    }
  }
  if (!gradients.empty()) {
    phrases.push_back(fmt::format("the gradient{} of {}", gradients.size() > 1 ? "s" : "",
                                  spoken_list(gradients)));
  }
  return capitalised(spoken_list(phrases)) + (keys.size() > 1 ? " are" : " is");
}

std::string scales_line(const ScaleAccount& account) {
  std::vector<std::string> entries;
  for (const auto& [factor, keys] : account.scaled) {
    for (const QuantityKey& key : keys) {
      entries.push_back(fmt::format(R"("{}": "{}")", key.name, factor));
    }
  }
  if (account.right.empty() && account.scaled.size() == 1 && entries.size() > 1) {
    entries = {fmt::format(R"("*": "{}")", account.scaled.begin()->first)};
  }
  return fmt::format("If that is intended, declare scales={{{}}}.", fmt::join(entries, ", "));
}

std::string how_to_undo(const std::string& factor) {
  const bool is_inverse =
      factor.starts_with("1/") && factor.find_first_of("*/", 2) == std::string::npos;
  return is_inverse ? "multiply the loss by " + factor.substr(2) : "divide the loss by " + factor;
}

// For a factor on the loss and on every gradient.
std::string advice_on_whole(const std::string& factor) {
  std::string reason;
  if (factor == "1/W" || factor == "1/dp") {
    reason =
        ": the trainer averages over the ranks, so each rank's share of a sum over them must be "
        "that many times larger";
  } else if (factor == "W" || factor == "dp") {
    reason = ": the ranks' losses count by their mean, and not by their sum";
  }
  return fmt::format("To mend it, {}{}.", how_to_undo(factor), reason);
}

std::string_view usual_reason(const std::string& factor, const QuantityKey& key,
                              const ScaleAccount& account) {
  const bool gradient = key.kind == Kind::gradient;
  if (factor == "1/W" && gradient && !account.communicates_in_backward) {
    return account.has_equal_losses
               ? "every rank computes the full loss, but only its own rows carry gradient; or an "
                 "all_reduce has no backward"
               : "a collective has no backward";
  }
  if (gradient && account.communicates_in_backward &&
      (factor == "W" ||
       (account.has_mesh && !factor.starts_with("1/") && !factor.starts_with("chunks")))) {
    return account.has_mesh ? "backward sums what each rank already holds whole"
                            : "a factor W was kept after moving to a differentiable gather, or a "
                              "gradient is summed over ranks and then averaged again";
  }
  if ((factor == "W" || factor == "1/W") && !gradient) {
    return factor == "W" ? "a sum over ranks where a mean belongs"
                         : "a mean over ranks where a sum belongs";
  }
  if (gradient && (factor.starts_with("chunks") || factor.starts_with("ceil"))) {
    return "it takes part in the backward pass of every chunk, and so is counted once per chunk";
  }
  if (factor.find("N-1") != std::string::npos) {
    return "a biased variance for an unbiased one, or the reverse";
  }
  return "";
}

}  // namespace

std::string explain_factor(const QuantityKey& key, const std::string& factor,
                           ScaleAccount account) {
  if (!has_item(account.scaled[factor], key)) {
    account.scaled = {{factor, {key}}};
    account.right = account.otherwise_wrong = {};
  }
  merge_modules(account);
  std::vector<std::string> lines;
  for (const auto& [each_factor, keys] : account.scaled) {
    const std::string line = fmt::format(
        "{} exactly {} {} the single-device one{}.", subject_and_verb(keys), each_factor,
        each_factor.starts_with("1/") ? "of" : "times", keys.size() > 1 ? "s" : "");
    lines.insert(each_factor == factor ? lines.begin() : lines.end(), line);
  }
  if (!account.right.empty()) {
    lines.push_back(subject_and_verb(account.right) + " right, so no factor on the loss mends it.");
  }
  if (!account.otherwise_wrong.empty()) {
    lines.push_back(subject_and_verb(account.otherwise_wrong) + " wrong in another way.");
  }
  const std::string_view reason = usual_reason(factor, key, account);
  if (key.kind == Kind::loss && account.right.empty() && account.otherwise_wrong.empty() &&
      account.scaled.size() == 1) {
    lines.push_back(advice_on_whole(factor));
  } else if (!reason.empty()) {
    lines.push_back(fmt::format("Usual reason: {}.", reason));
  }
  if (account.otherwise_wrong.empty() && is_value_or_gradient(key.kind)) {
    lines.push_back(scales_line(account));
  }
  return fmt::format("{}", fmt::join(lines, "\n"));
}

}  // namespace rankcheck
