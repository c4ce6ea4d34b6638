#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <source_location>
#include "rankcheck/case.h"
#include "rankcheck/internal/factory.h"
#include "rankcheck/internal/planted_fault.h"
#include "rankcheck/signature.h"
#include "rankcheck/source_place.h"

namespace rankcheck {

class Model;  // See model.h.

using ModelFactory = std::function<std::shared_ptr<Model>(const Rank&)>;

// What a subject is, and what it claims. Name a `family`, or list `inputs`.
struct Declaration {
  std::string family;
  std::vector<Input> inputs;
  std::map<std::string, ModelFactory> models;  // For each module input.
  Factory reference;  // By default the family's, or else the subject itself on one rank.
  bool backward = false;

  bool uneven = false;
  bool empty = false;  // Implies `uneven`.
  bool groups = false;
  bool strided = true;  // Inputs need not be contiguous. Upstream gradients never need be.

  int min_rows = 1;
  std::vector<int> world_sizes;
  std::vector<Dtype> dtypes;
  std::map<std::string, Domain> dims;
  std::map<std::string, Domain> options;
  bool fixed_rows = false;  // A rank has the same number of rows in every step.

  // Globs over the names in reports, each with the factor that the author intends.
  std::vector<std::pair<std::string, std::string>> scales;
  std::vector<std::string> skip;  // Properties, or globs over the names of tensors.

  // False for a loss that is meant to depend on the sharding. Only what needs none is then judged.
  bool has_reference = true;
  std::optional<Dtype> precision;  // It narrows to this on purpose.
  std::vector<std::string> stops;  // Functions in which the gradient is cut or altered on purpose.
  std::optional<int> steps;        // The most for which it is called.

  // These four are as in Signature, and are for a subject that lists its inputs.
  std::vector<std::string> mesh;
  std::optional<std::vector<std::string>> averaged;
  std::optional<Input> output;
  std::vector<Input> layouts;
  std::map<std::string, Domain> mesh_sizes;  // By axis. By default, any.
  // Globs over terms that each rank must hold whole, where by default their mean counts.
  std::vector<std::string> replicated;
};

struct Subject {
  std::string name;
  Declaration declaration;
  Factory factory;
  std::optional<PlantedFault> planted;
  std::string target;  // The file or module that holds it. Empty for a built-in.
  SourcePlace place;
};

// A kind of operation: its inputs and its single-device definition.
struct Family {
  std::string name;
  Signature signature;
  std::map<std::string, ModelFactory> models;
  Factory reference;
};

// These return true, so that they can initialise a static.
bool register_subject(Subject subject,
                      std::source_location where = std::source_location::current());
bool register_family(Family family);

const std::vector<Subject>& registered_subjects();
const std::map<std::string, Family>& registered_families();

}  // namespace rankcheck
