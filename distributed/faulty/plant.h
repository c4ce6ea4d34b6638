#pragma once

#include <string>
#include <utility>

#include "distributed/clip.h"
#include "distributed/gradcache.h"
#include "distributed/siglip.h"
#include "distributed/simclr.h"
#include "distributed/syncbn.h"

namespace rankcheck::distributed {

// Registers faulty/<name>. Returns true, so that it can initialise a static.
inline bool plant(const std::string& name, Declaration declaration, PlantedFault expected,
                  Factory factory, std::source_location where = std::source_location::current()) {
  return register_subject({.name = "faulty/" + name,
                           .declaration = std::move(declaration),
                           .factory = std::move(factory),
                           .planted = std::move(expected)},
                          where);
}

// The right gather in forward, and this in backward.
inline Gather gather_with_backward(Gather backward) {
  return [backward = std::move(backward)](const at::Tensor& own_rows, const Shards& shards) {
    return with_backward(own_rows, concatenate_over_ranks(own_rows, shards),
                         [=](const at::Tensor& upstream) { return backward(upstream, shards); });
  };
}

// For a fault that needs `axis`, and shows on two ranks along it.
inline PlantedFault along(std::string axis, std::string property, std::string cause) {
  return {.property = std::move(property),
          .cause = std::move(cause),
          .smallest_rows = {1, 1},
          .axis = std::move(axis)};
}

// For a fault that either of two axes would show.
inline Declaration without_axis(const std::string& axis, Declaration declaration) {
  declaration.mesh_sizes[axis] = whole_between(1, 1);
  return declaration;
}

// The labels of a rank that is alone, moved on by `offset` rows.
inline at::Tensor labels_from(std::int64_t offset, const Shards& shards, std::int64_t k = 1) {
  return (shards.indices(shards.own()) + offset) * k;
}

}  // namespace rankcheck::distributed

// RANKCHECK_PLANT(name, declaration, what checking it must give, factory);
#define RANKCHECK_PLANT(...) \
  [[maybe_unused]] static const bool RANKCHECK_JOIN(planted_, __COUNTER__) = plant(__VA_ARGS__)
