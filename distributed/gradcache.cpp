#include "distributed/gradcache.h"

#include <ATen/Context.h>
#include <ATen/autocast_mode.h>

#include <utility>

#include "rankcheck/model.h"

namespace rankcheck::distributed {
namespace {

struct FirstPass {
  std::vector<Chunk> chunks;
  at::Tensor embeddings;  // A leaf, so that the loss's backward pass stops here.
};

// A rank with no rows has one empty chunk, through which it joins the gradient sync.
FirstPass embed_without_graph(DataParallel& tower, const at::Tensor& rows,
                              std::int64_t chunk_size) {
  const at::NoGradGuard no_graph;
  FirstPass pass;
  Tensors embeddings;
  for (const at::Tensor& chunk : rows.split(chunk_size)) {
    pass.chunks.push_back(
        {.rows = chunk,
         .random_state = at::globalContext().defaultGenerator(rows.device()).get_state(),
         .first_row = std::ssize(embeddings) * chunk_size});
    embeddings.push_back(tower.forward(chunk));
  }
  // PyTorch 2.10 would reuse these casts of the weights, which have no graph, in the second pass.
  at::autocast::clear_cache();
  pass.chunks.back().is_last = true;
  pass.embeddings = at::cat(embeddings).requires_grad_();
  return pass;
}

at::Tensor gradcache_step(const Rank& rank, const GradCacheParts& parts) {
  DataParallel& query_tower = rank.model("query_tower");
  DataParallel& document_tower = rank.model("document_tower");
  const auto chunk_size = static_cast<std::int64_t>(rank.number("chunk"));
  const FirstPass queries = embed_without_graph(query_tower, rank.tensor("queries"), chunk_size);
  const FirstPass documents =
      embed_without_graph(document_tower, rank.tensor("documents"), chunk_size);

  const at::Tensor loss =
      parts.loss(rank, queries.embeddings, documents.embeddings, shards_of(rank));
  loss.backward();

  const auto second_pass = [&](DataParallel& tower, const FirstPass& first,
                               bool tower_is_used_again) {
    for (const Chunk& chunk : first.chunks) {
      parts.before_second_pass(chunk);
      const at::Tensor embeddings =
          tower.forward(chunk.rows, parts.syncs(chunk.is_last && !tower_is_used_again));
      embeddings.backward(parts.gradient_of(rank, first.embeddings.grad(), chunk));
    }
  };
  second_pass(query_tower, queries, &query_tower == &document_tower);
  second_pass(document_tower, documents, false);
  return loss;
}

}  // namespace

void restore_random_state(const Chunk& chunk) {
  at::Generator generator = at::globalContext().defaultGenerator(chunk.rows.device());
  generator.set_state(chunk.random_state);
}

Factory gradcache_subject(GradCacheParts parts) {
  return stateless(
      [parts = std::move(parts)](const Rank& rank) { return gradcache_step(rank, parts); });
}

RANKCHECK_SUBJECT("gradcache/chunked", any_shards("gradcache"), gradcache_subject({}));

}  // namespace rankcheck::distributed
