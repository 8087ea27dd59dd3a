#include "attention.hpp"

#include <algorithm>
#include <atomic>

#include "attention_tile.hpp"
#include "buffer.hpp"
#include "rudajit/device.hpp"

#ifdef __x86_64__
#define _Bool bool  // NOLINT(bugprone-reserved-identifier): glibc's header is C
#include <sys/platform/x86.h>
#endif

namespace rudajit::ggml {
namespace {

// llama.cpp gives up flash attention if another device takes it in a trial graph, which has a token for each of up to
// this many sequences.
constexpr std::int64_t most_trial_tokens = 256;
// Fewer in a sequence would leave most of a tile idle.
constexpr std::int64_t least_tokens = 16;

struct Operands {
  explicit Operands(const ggml_tensor& node)
      : q(*node.src[0]),
        k(*node.src[1]),
        v(*node.src[2]),
        mask(node.src[3]),
        sinks(node.src[4]),
        row_numbers(node.src[5]),
        scale(ggml_get_op_params_f32(&node, 0)),
        alibi_bias(ggml_get_op_params_f32(&node, 1)),
        soft_cap(ggml_get_op_params_f32(&node, 2)) {}

  [[nodiscard]] std::int64_t key_count() const { return row_numbers != nullptr ? row_numbers->ne[0] : k.ne[1]; }

  const ggml_tensor& q;
  const ggml_tensor& k;
  const ggml_tensor& v;
  const ggml_tensor* mask;
  const ggml_tensor* sinks;
  const ggml_tensor* row_numbers;
  float scale;
  float alibi_bias;
  float soft_cap;
};

bool has_readable_rows(const ggml_tensor& tensor) {
  const ggml_tensor& whole = tensor.view_src != nullptr ? *tensor.view_src : tensor;
  const bool on_host = whole.buffer != nullptr && ggml_backend_buffer_is_host(whole.buffer);
  const bool may_be_ours = whole.buffer == nullptr || is_ours(whole.buffer->buft);
  return (on_host || (may_be_ours && !is_packable(whole))) && tensor.nb[0] == ggml_type_size(tensor.type) &&
         tensor.ne[0] % attention_granule == 0 && ggml_get_type_traits(tensor.type)->to_float != nullptr;
}

Head head_of(const Operands& operands, std::int64_t key_head, std::int64_t sequence) {
  const auto rows_of = [&](const ggml_tensor& tensor) {
    return HeadRows{address_of(tensor, 0, 0, key_head, sequence % tensor.ne[3]), tensor.nb[1], tensor.ne[0],
                    tensor.type == GGML_TYPE_F16 ? nullptr : ggml_get_type_traits(tensor.type)->to_float};
  };
  const ggml_tensor* numbers = operands.row_numbers;
  return {rows_of(operands.k), rows_of(operands.v), operands.key_count(),
          numbers != nullptr ? address_of<std::int32_t>(*numbers, 0, sequence) : nullptr, operands.scale};
}

Query query_of(const Operands& operands, const ggml_tensor& node, std::int64_t token, std::int64_t head,
               std::int64_t sequence) {
  const ggml_tensor& mask = *operands.mask;
  return {address_of<float>(operands.q, 0, token, head, sequence),
          address_of<std::uint16_t>(mask, 0, token, head % mask.ne[2], sequence % mask.ne[3]),
          operands.sinks != nullptr ? address_of<float>(*operands.sinks, head) : nullptr,
          address_of<float>(node, 0, head, token, sequence)};
}

/// A tile has all the heads that share keys, and so few tokens: a causal mask then hides much the same from each.
template <class Tile>
void attend_in_tiles(const ggml_tensor& node) {
  const Operands operands(node);
  const std::int64_t key_heads = operands.k.ne[2];
  const std::int64_t group = operands.q.ne[2] / key_heads;
  const std::int64_t queries = operands.q.ne[1] * group;
  const std::int64_t tiles = (queries + Tile::queries - 1) / Tile::queries;
  const std::int64_t tasks = tiles * key_heads * operands.q.ne[3];

  const int threads = cpu_threads();
  const std::int64_t floats = Tile::scratch_floats(operands.k.ne[0], operands.v.ne[0]);
  const Buffer scratch = Device::open("cpu").allocate(threads * floats * sizeof(float));
  std::atomic<int> workers = 0;
#pragma omp parallel num_threads(threads)
  {
    float* own = reinterpret_cast<float*>(scratch.get()) + (workers++ * floats);
#pragma omp for schedule(dynamic) nowait
    for (std::int64_t task = 0; task < tasks; ++task) {
      const std::int64_t last = queries - 1 - (task % tiles * Tile::queries);  // the longest tiles go first
      const std::int64_t key_head = task / tiles % key_heads;
      const std::int64_t sequence = task / tiles / key_heads;
      std::array<Query, Tile::queries> tile{};
      for (int lane = 0; lane < Tile::queries; ++lane) {
        const std::int64_t query = std::max<std::int64_t>(last - lane, 0);
        tile[lane] = query_of(operands, node, query / group, (key_head * group) + (query % group), sequence);
      }
      Tile::attend(head_of(operands, key_head, sequence), tile, own);
    }
  }
}

using Attend = void (*)(const ggml_tensor&);

/// Null on a processor where it stays with ggml.
Attend widest_attend() {
#ifdef __x86_64__
  if (CPU_FEATURE_ACTIVE(AVX512F)) return attend_in_tiles<AttentionTile<16>>;
  if (CPU_FEATURE_ACTIVE(AVX2) && CPU_FEATURE_ACTIVE(FMA) && CPU_FEATURE_ACTIVE(F16C)) {
    return attend_in_tiles<AttentionTile<8>>;
  }
#endif
  return nullptr;
}

}  // namespace

bool claims_attention(const ggml_tensor& node) {
  const Operands operands(node);
  const auto& [q, k, v, mask, sinks, row_numbers, scale, alibi_bias, soft_cap] = operands;
  if (q.ne[1] < least_tokens || q.ne[1] * q.ne[3] <= most_trial_tokens) return false;
  if (widest_attend() == nullptr || alibi_bias != 0 || soft_cap != 0) return false;
  return q.type == GGML_TYPE_F32 && q.nb[0] == sizeof(float) && has_readable_rows(k) && has_readable_rows(v) &&
         k.ne[2] == v.ne[2] && mask != nullptr && operands.key_count() % attention_granule == 0;
}

void attend(const ggml_tensor& node) { widest_attend()(node); }

}  // namespace rudajit::ggml
