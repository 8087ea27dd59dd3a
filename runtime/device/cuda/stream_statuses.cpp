#include "runtime/device/cuda/stream_statuses.hpp"

#include <algorithm>
#include <limits>

namespace rudajit {
namespace {

constexpr std::size_t stream_words = 16383;

bool clear_if_set(Status status) { return std::atomic_ref(*status.word).compare_exchange_strong(status.mark, 0); }

}  // namespace

Status StreamStatuses::of(CUstream stream) {
  if (words_ == nullptr) {
    const std::scoped_lock lock(allocating_);
    if (words_ == nullptr) {
      auto* words = static_cast<i32*>(context_.allocate_mapped((stream_words + 1) * sizeof(i32)));
      std::fill_n(words, stream_words + 1, 0);
      words_ = words;
    }
  }
  return capture_on(*context_.driver, stream).active ? of_graphs() : of_eager(stream);
}

bool StreamStatuses::take(CUstream stream) {
  if (words_ == nullptr) return false;
  const bool by_graph = clear_if_set(of_graphs());
  return clear_if_set(of_eager(stream)) || by_graph;
}

Status StreamStatuses::of_graphs() const { return {words_ + stream_words, 1}; }

Status StreamStatuses::of_eager(CUstream stream) const {
  unsigned long long id = 0;
  context_.driver->get_stream_id(stream, &id);
  return {words_ + id % stream_words, static_cast<i32>(id / stream_words % std::numeric_limits<i32>::max()) + 1};
}

}  // namespace rudajit
