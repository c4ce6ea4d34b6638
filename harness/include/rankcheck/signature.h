#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "rankcheck/array.h"
#include "rankcheck/case.h"

namespace rankcheck {

// The values that a dim or an option can take: `listed`, or else the range from `low` to `high`.
struct Domain {
  std::vector<Option> listed;  // The simplest first.
  double low = 0;
  double high = 0;
  bool whole = false;         // The range holds integers only.
  std::vector<double> usual;  // Values of the range that come up often.

  [[nodiscard]] bool contains(const Option& value) const;
};

Domain one_of(std::vector<Option> values);
Domain between(double low, double high, std::vector<double> usual = {});
Domain whole_between(std::int64_t low, std::int64_t high);

// A size, or the name of a dim. Equal names are equal sizes.
using Extent = std::variant<std::int64_t, std::string>;

// How a family's input departs from "every row has these dims". By default it does not.
struct Form {
  // The first dim is merged into the row axis, so that each row is several adjacent ones.
  bool merges_first_dim = false;
  // The options that choose the shape, and how many of the dims a case then uses.
  std::vector<std::string> shape_options;
  std::function<std::size_t(const Case&)> used_dims;
  // Turns a step's values into what the subject gets, given the input's index and their number.
  std::function<Array(const Array&, std::int64_t, std::int64_t)> finish;
  // The subject draws random numbers for each row, and the reference is given the same.
  bool replays_draws = false;
  // For a module: the earlier input whose model it is in this case, or nothing.
  std::function<std::string(const Case&)> same_as;
};

// Rows that end in kNumberColumns more columns, which spell out which row it is. See model.h.
Form numbered_rows(Form form = {});
// The option gives the number of axes, and the dims beyond it are left out.
Form axes_by_option(const std::string& option, Form form = {});

// How a tensor lies on a mesh. By default each rank holds all of it. See docs/meshes.md.
struct Sharding {
  // For each dim, the axes that split it, outermost first. It may be shorter than the dims.
  std::vector<std::vector<std::string>> splits;
  // The axes along which an output is the ranks' sum, or an input's gradient is.
  std::vector<std::string> partial;
  std::string zigzag;  // The axis along which rank r of W holds the chunks r and 2W-1-r.
};

struct Input {
  enum class Kind : std::uint8_t { rows, shared, labels, tokens, choice, module, tensor, integers };

  std::string name;
  Kind kind = Kind::rows;
  std::vector<Extent> dims;  // For an input that is split over ranks, those after the row axis.
  bool unit = false;         // Normalised along the last dim; only tangent gradients count.
  bool grad = false;
  std::optional<Domain> domain;  // shared: the bounds. choice: the values.
  Extent classes;                // labels, tokens: every value is below it.
  std::optional<std::int64_t> pad;

  // Short for a `form`: merges_first_dim; axes_by_option; numbered_rows; and being the same as
  // this module in cases whose option "tied" is true.
  bool folded = false;
  std::string ndim_option;
  bool numbered = false;
  std::string tied_to;

  Form form;
  Sharding sharding;                   // tensor, integers
  std::optional<std::int64_t> ignore;  // tokens, integers: a varying share has this value.
  bool is_parallelized = false;        // module: the subject's own code shards it, and not DDP.
  // A mistake in its layout, which the subject that takes it reports. Declarations are mostly
  // static, where an exception would end the program.
  std::string problem;

  [[nodiscard]] bool is_split() const {
    return kind == Kind::rows || kind == Kind::labels || kind == Kind::tokens;
  }
  // Each row is a vector that a loss may score against others.
  [[nodiscard]] bool is_embedding() const {
    return kind == Kind::rows && grad && dims.size() == (folded || form.merges_first_dim ? 2 : 1);
  }
  [[nodiscard]] bool is_scalar() const { return kind == Kind::shared && dims.empty(); }
  [[nodiscard]] bool has_layout() const { return kind == Kind::tensor || kind == Kind::integers; }
  [[nodiscard]] bool is_tensor() const {
    return is_split() || has_layout() || kind == Kind::shared;
  }
  [[nodiscard]] bool is_integer() const {
    return kind == Kind::labels || kind == Kind::tokens || kind == Kind::integers;
  }
};

inline constexpr int kNumberColumns = 3;
inline constexpr int kNumberBase = 128;  // Every dtype holds its digits exactly.

struct RowTraits {
  bool unit = false;
  bool grad = true;
};

// Split over the ranks.
Input rows(std::string name, std::vector<Extent> dims, RowTraits traits = {});
// The same on all ranks. Without bounds, a scalar lies in [0.5, 2] and a tensor is Gaussian.
Input shared(std::string name, std::vector<Extent> dims = {}, std::optional<Domain> bounds = {},
             bool grad = true);
// One integer a row, below `classes`, and meaningful across ranks.
Input labels(std::string name, Extent classes);
// A sequence of integers a row. With `pad`, rows end in a varying amount of it.
Input tokens(std::string name, Extent length, Extent vocabulary,
             std::optional<std::int64_t> pad = {});
struct TensorTraits {
  bool grad = true;
  std::string partial;  // Axes, separated by commas.
  std::string order;    // "zigzag", or "zigzag/cp" where several axes split the tensor.
};

// On a mesh. The layout has a name or a size for each dim: "n/dp,cp h/tp 3".
Input tensor(std::string name, const std::string& layout, const TensorTraits& traits = {});
// Likewise, with whole numbers below `below`. A varying share has the value `ignore`.
Input integers(std::string name, const std::string& layout, Extent below,
               std::optional<std::int64_t> ignore = {}, const std::string& order = "");
// A plain option.
Input choice(std::string name, Domain values);
// A model whose gradients are compared.
Input module(std::string name);

// What a subject takes and returns.
struct Signature {
  enum class Output : std::uint8_t {
    loss,      // Scalar terms.
    own_rows,  // A tensor with the rank's rows.
    all_rows,  // A tensor with every rank's rows, exact to the bit.
    tensor,    // One with the layout of `result`.
  };

  std::vector<Input> inputs;
  Output output = Output::loss;
  bool backward = false;  // The subject calls backward itself.
  // The default ranges of dims, and of options that are not arguments.
  std::map<std::string, Domain> dims;
  std::map<std::string, Domain> options;
  std::vector<std::string> exposed_masks;
  std::vector<std::string> exposed_statistics;
  // The loss scores pairs of unit rows, so its gradient on a basis reveals its mask.
  bool contrastive = false;
  // Not empty for a layer: the subject is built from these arguments, and then called. Layers run
  // in subgroups, in eval mode, and with float32 parameters under low-precision rows.
  std::vector<std::string> layer_arguments;
  std::vector<std::string> ignored_buffers;
  // Whether the reference is defined on a case. Empty means always.
  std::function<bool(const Case&)> admits;

  bool takes_subgroups = false;  // A subject may declare `groups`. Implied for a layer.
  // The option that gives a micro-batch's rows, so that factors can name their number, `chunks`.
  // By default, one whose name begins with "chunk".
  std::string micro_batch_option;
  // Globs over what else is compared as a mask, if it is exposed. By default, "*mask".
  std::vector<std::string> mask_globs;
  // On how many readings of a case the field disagrees. The reference is told one in
  // Rank::reading, and a subject may follow any. Empty means one.
  std::function<int(const Case&)> readings;

  // The mesh's axes, outermost first. By default, those that the tensors name.
  std::vector<std::string> mesh;
  // The axes over which the trainer averages. By default `dp`.
  std::optional<std::vector<std::string>> averaged;
  std::optional<Input> result;  // From tensor() or rows(). It sets `output`.
  // From tensor(), with globs over the names of parameters and buffers for names.
  std::vector<Input> layouts;
  std::string
      row_dim;  // The dim that counts the rows. By default the first that `dp` alone splits.

  [[nodiscard]] bool is_layer() const { return !layer_arguments.empty(); }
  [[nodiscard]] bool has_modules() const;
};

}  // namespace rankcheck
