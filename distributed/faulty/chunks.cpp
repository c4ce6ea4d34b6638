#include "distributed/faulty/plant.h"

// GradCache's second pass does not repeat its first.
namespace rankcheck::distributed {
namespace {

RANKCHECK_PLANT("random_state_not_restored", {.family = "gradcache"},
                {"gradient", "unknown", {1}, {{"k", 2}}},
                gradcache_subject({.before_second_pass = [](const Chunk&) {}}));

at::Tensor gradient_if(bool kept, const Rank& rank, const at::Tensor& cached, const Chunk& chunk) {
  return GradCacheParts().gradient_of(rank, cached, chunk) * (kept ? 1 : 0);
}

at::Tensor last_chunk_only(const Rank& rank, const at::Tensor& cached, const Chunk& chunk) {
  return gradient_if(chunk.is_last, rank, cached, chunk);
}
RANKCHECK_PLANT("only_last_chunk_kept", {.family = "gradcache"},
                {"gradient", "unknown", {1}, {{"k", 2}}},
                gradcache_subject({.gradient_of = last_chunk_only}));

at::Tensor always_from_the_start(const Rank& /*rank*/, const at::Tensor& cached,
                                 const Chunk& chunk) {
  return cached.narrow(0, 0, chunk.rows.size(0));
}
RANKCHECK_PLANT("chunk_offset_dropped", {.family = "gradcache"},
                {"gradient", "unknown", {1}, {{"k", 2}}},
                gradcache_subject({.gradient_of = always_from_the_start}));

at::Tensor as_many_chunks_as_queries(const Rank& rank, const at::Tensor& cached,
                                     const Chunk& chunk) {
  return gradient_if(chunk.first_row < rank.rows, rank, cached, chunk);
}
RANKCHECK_PLANT("documents_chunked_by_query_count", {.family = "gradcache"},
                {"gradient", "unknown", {1}, {{"k", 2}}},
                gradcache_subject({.gradient_of = as_many_chunks_as_queries}));

}  // namespace
}  // namespace rankcheck::distributed
