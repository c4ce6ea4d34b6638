#include "harness/oracle/cause.h"
#include "harness/oracle/exhibit.h"
#include "properties/causes/evidence.h"
#include "properties/causes/parts.h"

// A mean of means, over ranks or micro-batches whose counts of tokens or rows differ.
namespace rankcheck {
namespace {

// The rows over which one mean is taken, and what the subject is supposed to weigh it by.
struct MeanPart {
  int rank = 0;
  int micro_batch = -1;  // For all of a rank's rows.
  Stretch rows;
  double weight = 0;
};
using Partition = std::vector<MeanPart>;

// Each rank's rows in pieces of `size(rows)`, which weigh the same or as their rows do.
Partition partition(const std::vector<int>& shards, const std::function<int(int)>& size,
                    bool by_rows) {
  Partition parts;
  for (int rank = 0; rank < std::ssize(shards); ++rank) {
    const int rows = shards[rank];
    const int each = std::max(1, size(rows));
    const int count = (rows + each - 1) / each;
    for (int index = 0; index < count; ++index) {
      const int own = std::min(each, rows - (index * each));
      parts.push_back({.rank = rank,
                       .micro_batch = count == 1 ? -1 : index,
                       .rows = {.first = first_row(shards, rank) + (index * each), .count = own},
                       .weight = (by_rows ? 1.0 * own / rows : 1.0 / count) / std::ssize(shards)});
    }
  }
  return parts;
}

std::vector<Partition> usual_partitions(const Case& test_case) {
  constexpr int kMostMicroBatches = 8;
  const std::vector<int>& shards = test_case.rows();
  std::vector<Partition> all{partition(shards, std::identity(), true)};
  for (int number = 1; number <= std::min(kMostMicroBatches, std::ranges::max(shards)); ++number) {
    for (const bool by_rows : {false, true}) {
      all.push_back(partition(shards, [&](int) { return number; }, by_rows));
      all.push_back(
          partition(shards, [&](int rows) { return (rows + number - 1) / number; }, by_rows));
    }
  }
  return all;
}

struct Counter {
  std::string noun;
  std::function<double(const Stretch&)> count;
};

double count_tokens(const Array& tokens, double blank, std::int64_t first_column) {
  const std::int64_t width = tokens.shape.back();
  double count = 0;
  for (std::int64_t i = 0; i < std::ssize(tokens.data); ++i) {
    count += i % width >= first_column && tokens.data[i] != blank ? 1 : 0;
  }
  return count;
}

// A causal model has no label for its first token.
std::vector<Counter> counters_of(Trial& trial) {
  std::vector<Counter> all;
  for (const Input& input : trial.plan.signature().inputs) {
    const std::optional<std::int64_t> blank = input.pad ? input.pad : input.ignore;
    if (!blank || !rows_of_input(trial, input, {})) continue;
    for (const int first_column : {0, 1}) {
      all.push_back({"token", [&trial, &input, blank, first_column](const Stretch& rows) {
                       return count_tokens(*rows_of_input(trial, input, rows),
                                           static_cast<double>(*blank), first_column);
                     }});
    }
  }
  all.push_back({"row", [](const Stretch& rows) { return static_cast<double>(rows.count); }});
  return all;
}

class Weigher {
 public:
  Weigher(Trial& trial, const Comparison& mismatch) : trial_(trial), mismatch_(mismatch) {}

  // Whether the reference's results on the parts, so weighted, make `wanted`. A part without
  // tokens has no mean, and counts as zero.
  bool gives(const Partition& parts, const Array& wanted) {
    Array whole;
    for (const MeanPart& part : parts) {
      std::optional<Array> own = result_on(part.rows);
      if (!own) return false;
      for (double& value : own->data) value = std::isnan(value) ? 0 : value * part.weight;
      if (whole.data.empty() || is_by_row()) {
        whole.data.insert(whole.data.end(), own->data.begin(), own->data.end());
      } else if (whole.data.size() == own->data.size()) {
        add_scaled(whole, *own, 1);
      }
    }
    return max_difference(whole.data, wanted.data) <=
           std::min(slack_for(mismatch_, trial_), mismatch_.error / 4);
  }

 private:
  [[nodiscard]] bool is_by_row() const {
    return mismatch_.got->by_row || !mismatch_.got->placement.splits.empty();
  }

  std::optional<Array> result_on(const Stretch& rows) {
    const auto [entry, is_new] = known_.try_emplace({rows.first, rows.count});
    if (is_new) entry->second = reference_on_rows(trial_, rows);
    const std::optional<StepRecord>& record = entry->second;
    const QuantityKey& key = mismatch_.expected->key;
    if (!record) return std::nullopt;
    if (key.kind == Kind::loss) return Array{.data = {loss_of(*record)}};
    if (record->terms.contains(key.name)) return Array{.data = {record->terms.at(key.name)}};
    if (record->gradients.contains(key.name)) return *record->gradients.at(key.name);
    return std::nullopt;
  }

  Trial& trial_;
  const Comparison& mismatch_;
  std::map<std::pair<std::int64_t, std::int64_t>, std::optional<StepRecord>> known_;
};

std::string name_of_part(const MeanPart& part) {
  if (part.micro_batch < 0) return fmt::format("rank {}", part.rank);
  return fmt::format("micro-batch {} of rank {}", part.micro_batch, part.rank);
}

// The two parts whose tokens weigh the most and the least.
std::string show_counts(const Partition& parts, const Counter& counter) {
  const auto [few, many] = std::ranges::minmax_element(
      parts, {}, [&](const MeanPart& part) { return counter.count(part.rows) / part.weight; });
  return capitalised(fmt::format(
      "{} has {} and {} has {}, and {}.", name_of_part(*few),
      counted(std::llround(counter.count(few->rows)), counter.noun), name_of_part(*many),
      counter.count(many->rows),
      few->weight == many->weight ? "both weigh the same" : "they are weighted by their rows"));
}

Partition weighted_by(const Counter& counter, Partition parts) {
  double total = 0;
  for (MeanPart& part : parts) total += part.weight = counter.count(part.rows);
  for (MeanPart& part : parts) part.weight /= total;
  return parts;
}

struct Misweighing {
  std::string counts;
  std::string noun;
};

std::optional<Misweighing> find_misweighing(const Witness& witness) {
  constexpr int kMostRows = 64;
  Trial& trial = *witness.trial;
  const Case& test_case = trial.test_case;
  const Comparison* mismatch = mismatch_behind(witness.failure, trial);
  if (mismatch == nullptr || !std::isfinite(mismatch->error) || mismatch->expected->key.step > 0 ||
      trial.plan.signature().output != Signature::Output::loss ||
      most_rows(test_case) > kMostRows) {
    return std::nullopt;
  }
  const std::vector<Counter> counters = counters_of(trial);
  // A contrastive loss is no mean over rows, and rows alone differ only in unequal parts.
  if (counters.size() == 1 && (trial.plan.signature().contrastive || trial.plan.replays_draws())) {
    return std::nullopt;
  }
  Weigher weigher(trial, *mismatch);
  for (const Partition& parts : usual_partitions(test_case)) {
    const bool has_micro_batches =
        std::ranges::any_of(parts, [](const MeanPart& part) { return part.micro_batch >= 0; });
    for (const Counter& counter : counters) {
      const Partition fair = weighted_by(counter, parts);
      const bool is_fair =
          std::ranges::equal(fair, parts, [](const MeanPart& a, const MeanPart& b) {
            return std::abs(a.weight - b.weight) < 1e-9;
          });
      if (is_fair || !weigher.gives(parts, mismatch->got->value)) continue;
      // As its own reference, the subject has the same fault among its micro-batches on one rank.
      const bool is_reference_unfair = has_micro_batches && trial.plan.is_own_reference();
      if (!is_reference_unfair && !weigher.gives(fair, mismatch->expected->value)) continue;
      return Misweighing{show_counts(parts, counter), counter.noun};
    }
  }
  return std::nullopt;
}

std::string restate_unweighted_parts(const Witness& witness) {
  const std::optional<Misweighing> found = find_misweighing(witness);
  return found ? found->counts : describe(witness.failure);
}

std::optional<Diagnosis> establish_unweighted_parts(Investigation& investigation) {
  std::optional<Misweighing> found = find_misweighing(investigation.anchor());
  // A rank without tokens gives NaN, which shows nothing of the weights.
  const Comparison* mismatch =
      mismatch_behind(investigation.anchor().failure, *investigation.anchor().trial);
  if (mismatch != nullptr && has_nan(mismatch->got->value)) {
    for (const Witness& witness : investigation.witnesses(false)) {
      if (!found) found = find_misweighing(witness);
    }
  }
  if (!found) return std::nullopt;
  return Diagnosis{
      .figures = found->counts,
      .message = fmt::format(
          "\n{0} comes from a mean of means, so some {1}s count for more than others.\nSum over "
          "the {1}s instead, divide by their count in all micro-batches of all ranks, and multiply "
          "by the number of ranks that are averaged.",
          capitalised(wrong_tensor_of(investigation.anchor())), found->noun)};
}

const bool kUnweightedPartsRegistered = register_cause({.name = "unweighted",
                                                        .order = 45,
                                                        .establish = establish_unweighted_parts,
                                                        .restate = restate_unweighted_parts});

}  // namespace
}  // namespace rankcheck
