// What the gated delta rule computes. Most cases share a few head sizes, and so their kernels.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "support/delta_rule_case.hpp"
#include "support/devices.hpp"
#include "support/matmul_case.hpp"
#include "support/system.hpp"
#include "tools/support/host_values.hpp"
#include "tools/support/reference.hpp"

namespace rudajit::test {
namespace {

using Sizes = std::vector<std::int64_t>;

/// On a GPU, f32 is recurrent at every length, and bf16 goes through the tensor cores.
constexpr std::array both_paths{DType::float32, DType::bfloat16};

support::DeltaShape small(std::int64_t tokens, std::int64_t batch = 1, std::int64_t heads = 1) {
  return {.batch = batch, .tokens = tokens, .key_heads = 1, .value_heads = heads, .key_size = 32, .value_size = 32};
}

bool takes_full_size(Device device) { return !device.name().starts_with("sim") || covers_everything(device); }

std::vector<float> part(const std::vector<float>& values, std::int64_t first, std::int64_t end, std::int64_t width) {
  return {values.begin() + (first * width), values.begin() + (end * width)};
}

double difference(const std::vector<float>& got, const std::vector<float>& expected) {
  support::RelativeError error;
  for (std::size_t i = 0; i < expected.size(); ++i) error.add(got.at(i), expected[i]);
  return error.value();
}

TEST_CASE("delta rule: Qwen's head size, prefill and decode") {
  for (const std::int64_t tokens : {1, 200}) {
    DeltaCase({.tokens = tokens, .value_heads = 2, .key_size = 128, .value_size = 128}, DType::bfloat16, true)
        .with_states()
        .check();
  }
}

TEST_CASE("delta rule: lengths around a chunk's end, with NaN behind them") {
  for (const DType dtype : both_paths) {
    for (const std::int64_t tokens : {0, 1, 2, 5, 16, 17, 63, 64, 65}) {
      DeltaCase call(small(tokens, 2), dtype);
      call.storage = tokens % 3 == 2 ? Storage::scattered : Storage::head_major;
      if (tokens % 4 != 1) call.with_states();
      call.check();
    }
  }
}

TEST_CASE("delta rule: K = 96, V = 192, 2 key and 6 value heads, both head maps") {
  for (const bool tiled : {false, true}) {
    for (const std::int64_t tokens : {3, 40}) {
      DeltaCase call({.tokens = tokens, .key_heads = 2, .value_heads = 6, .key_size = 96, .value_size = 192},
                     DType::float16, tiled);
      call.inputs.tiled = tiled;
      call.inputs.scale = 0.5F;
      call.g_type = DType::float16;
      call.with_states().check();
    }
  }
}

TEST_CASE("delta rule: chunks and head sizes that fill no tile") {
  struct Choice {
    int key_size;
    int value_size;
    int chunk;
    DType dtype;
  };
  std::vector<Choice> choices{{5, 3, 1, DType::float16}, {256, 70, 128, DType::bfloat16}, {67, 33, 37, DType::float16}};
  const bool full = std::ranges::all_of(devices(), covers_everything);
  std::mt19937 random(1);
  const auto up_to = [&](int most) { return static_cast<int>(random() % most) + 1; };
  for (int i = 0; full && i < 12; ++i) {
    choices.push_back({up_to(256), up_to(256), up_to(128), static_cast<DType>(i % 3)});
  }
  if (full) choices.insert(choices.end(), {{256, 256, 64, DType::float16}, {1, 1, 127, DType::float32}});
  for (int i = 0; const Choice& choice : choices) {
    const std::int64_t tokens = choice.chunk + 25;
    DeltaCase call({.tokens = tokens, .key_size = choice.key_size, .value_size = choice.value_size}, choice.dtype,
                   true);
    call.cu_seqlens = {0, 3, tokens};
    call.states_after = {tokens, 19};
    call.chunk = choice.chunk;
    call.storage = static_cast<Storage>(i++ % 3);
    call.with_states().check();
  }
}

TEST_CASE("delta rule: steep, flat and spiking decays") {
  for (const DType dtype : both_paths) {
    for (const float g : {-26.0F, 0.0F}) {
      DeltaCase call(small(150), dtype);
      std::ranges::fill(call.inputs.g, g);
      call.with_states().check();
    }
    for (const float spike : {-1e4F, -INFINITY}) {
      for (const std::int64_t tokens : {6, 150}) {
        DeltaCase call(small(tokens), dtype);
        std::ranges::fill(call.inputs.g, -0.01F);
        call.inputs.g[3] = spike;
        call.states_after = {3, 4, 30, 150};
        call.with_states().check();
      }
    }
  }
}

TEST_CASE("delta rule: with one unit vector as every q and k, each output is its v") {
  for (const DType dtype : both_paths) {
    for (const Device& device : devices()) {
      DeltaCase call(small(takes_full_size(device) ? 8192 : 1024), dtype, true);
      for (std::size_t i = 0; i < call.inputs.q.size(); ++i)
        call.inputs.q[i] = call.inputs.k[i] = call.inputs.k[i % 32];
      std::ranges::fill(call.inputs.g, 0);
      std::ranges::fill(call.inputs.beta, 1);
      call.inputs.scale = 1;
      const DeltaResults results = call.run(device);
      CHECK_MESSAGE(difference(results.out, call.inputs.v) <= call.bound, device.name());
      if (dtype != DType::float32) call.bound = 5e-2;
      call.check(results);
    }
  }
}

TEST_CASE("delta rule: keys that are all alike, and beta up to 2") {
  for (const DType dtype : both_paths) {
    for (const float largest_beta : {1.0F, 2.0F}) {
      DeltaCase call(small(300), dtype, true);
      for (std::size_t i = 32; i < call.inputs.k.size(); ++i) call.inputs.k[i] = call.inputs.k[i % 32];
      for (float& beta : call.inputs.beta) beta *= largest_beta;
      if (dtype != DType::float32) call.bound = 5e-2;
      call.check();
    }
  }
}

TEST_CASE("delta rule: a sequence in two calls is as in one") {
  for (const DType dtype : both_paths) {
    const DeltaCase whole(small(100), dtype);
    const auto tokens = [&](std::int64_t first, std::int64_t end) {
      DeltaCase some(small(end - first), dtype);
      some.inputs.q = part(whole.inputs.q, first, end, 32);
      some.inputs.k = part(whole.inputs.k, first, end, 32);
      some.inputs.v = part(whole.inputs.v, first, end, 32);
      some.inputs.g = part(whole.inputs.g, first, end, 1);
      some.inputs.beta = part(whole.inputs.beta, first, end, 1);
      return some;
    };
    for (const Device& device : devices()) {
      for (const std::int64_t cut : {37, 99}) {
        const DeltaResults before = tokens(0, cut).run(device);
        DeltaCase rest = tokens(cut, 100);
        rest.initial_state = before.state;
        rest.in_place = true;
        DeltaResults joined = rest.run(device);
        joined.out.insert(joined.out.begin(), before.out.begin(), before.out.end());
        whole.check(joined);
      }
    }
  }
}

TEST_CASE("delta rule: packed sequences, with an empty one and with padding") {
  for (const DType dtype : both_paths) {
    for (const std::int64_t padding : {0, 9}) {
      DeltaCase call(small(71 + padding, 1, 2), dtype);
      call.cu_seqlens = {0, 3, 3, 70, 71};
      call.index_type = padding == 0 ? DType::int32 : DType::int64;
      call.with_states();
      for (const Device& device : devices()) {
        const DeltaResults results = call.run(device);
        call.check(results);
        CHECK((part(results.state, 1, 2, 2048) == part(call.initial_state, 1, 2, 2048)));
        CHECK(std::ranges::count(part(results.out, 71, 71 + padding, 64), 0) == padding * 64);
      }
    }
  }
}

TEST_CASE("delta rule: many long sequences") {
  DeltaCase packed(small(700), DType::bfloat16);
  packed.cu_seqlens = {0};
  for (int i = 0; i < 34; ++i)
    packed.cu_seqlens->push_back(packed.cu_seqlens->back() + (i % 11 == 0 ? 64 + i : i % 4 * 6));
  packed.check();
  // From this many states on, a block on sm_90 has two warpgroups.
  DeltaCase({.batch = 2, .tokens = 18, .key_heads = 2, .value_heads = 48, .key_size = 16, .value_size = 72},
            DType::bfloat16)
      .with_states()
      .check();
}

TEST_CASE("delta rule: 2,048 one-token sequences of 32 heads") {
  for (const Device& device : devices()) {
    const std::int64_t sequences = takes_full_size(device) ? 2048 : 8;
    DeltaCase call({.tokens = sequences, .value_heads = 32, .key_size = 5, .value_size = 3}, DType::float16);
    call.cu_seqlens = Sizes(sequences + 1);
    std::iota(call.cu_seqlens->begin(), call.cu_seqlens->end(), 0);
    call.check(call.with_states().run(device));
  }
}

TEST_CASE("delta rule: a pool is updated in place, and a negative index skips") {
  for (const DType dtype : both_paths) {
    for (const std::int64_t tokens : {1, 40}) {
      DeltaCase call(small(tokens, 3), dtype);
      call.state_indices = {4, -1, 1};
      call.storage = tokens == 1 ? Storage::dense : Storage::head_major;
      call.with_states(5);
      for (const Device& device : devices()) {
        const DeltaResults results = call.run(device);
        call.check(results);
        CHECK(results.error == "");
        CHECK(std::ranges::count(part(results.out, 1, 2, tokens * 32), 0) == tokens * 32);
        for (const int row : {0, 2, 3}) {
          CHECK((part(results.state, row, row + 1, 1024) == part(call.initial_state, row, row + 1, 1024)));
        }
      }
    }
  }
}

TEST_CASE("delta rule: states after any lengths, which leave the output's bits and the pool as they are") {
  Sizes every(300);
  std::iota(every.rbegin(), every.rend(), 0);
  for (const DType dtype : both_paths) {
    for (const Sizes& lengths : {Sizes{}, Sizes{64, 0, 2, 65, 2, 16, std::int64_t{1} << 40, 63}, every}) {
      DeltaCase call(small(75), dtype);
      call.cu_seqlens = {0, 4, 74, 75};
      call.state_indices = {2, 0, -1};
      const DeltaCase plain = call.with_states(3);
      call.states_after = lengths;
      for (const Device& device : devices()) {
        const DeltaResults results = call.run(device);
        call.check(results);
        CHECK((results.out == plain.run(device).out));
        const std::int64_t each = std::ssize(lengths) * 1024;
        CHECK(std::ranges::count(part(results.state, 2, 3, each), 0) == each);
      }
    }
  }
}

TEST_CASE("delta rule: a bad index or offset is reported, and leaves that state untouched") {
  struct Mistake {
    Sizes offsets;
    Sizes indices;
    Sizes bad;
    std::string message;
  };
  constexpr std::int64_t far = std::int64_t{1} << 32;
  for (const Mistake& mistake :
       std::vector<Mistake>{{{0, 30, 60, 90}, {0, 3, 2}, {1}, "state_indices[1] is 3; initial_state has 3 rows"},
                            {{0, 1, 2, 90}, {far, 1, 2}, {0}, "state_indices[0] is 4294967296"},
                            {{0, 30, 60, 91}, {0, 1, 2}, {2}, "cu_seqlens[3] is 91"},
                            {{0, 30, far + 60, 90}, {0, 1, 2}, {1, 2}, "cu_seqlens[2] is 4294967356"},
                            {{0, 91, 60, 90}, {0, 1, 2}, {0, 1}, "cu_seqlens[1] is 91"},
                            {{0, 30, -5, 90}, {0, 1, 2}, {1, 2}, "cu_seqlens[2] is -5"},
                            {{5, 30, 60, 90}, {0, 1, 2}, {0}, "cu_seqlens[0] is 5"}}) {
    DeltaCase call(small(90), DType::bfloat16);
    call.cu_seqlens = mistake.offsets;
    call.state_indices = mistake.indices;
    call.index_type = DType::int64;
    call.with_states();
    for (const Device& device : devices()) {
      INFO(device.name(), ": ", mistake.message);
      call.status = nullptr;
      const DeltaResults results = call.run(device);
      CHECK(results.error == Holds{device.name().starts_with("cuda") ? "index" : mistake.message});
      call.check(results, mistake.bad);
      for (const std::int64_t row : mistake.bad) {
        CHECK((part(results.state, row, row + 1, 1024) == part(call.initial_state, row, row + 1, 1024)));
      }
      CHECK(std::isnan(results.out[mistake.offsets[mistake.bad[0]] * 32]));

      const DeviceArray<std::int32_t> word(device, 1);
      call.status = word.data();
      CHECK(call.run(device).error == "");
      CHECK(word.read()[0] == 1);
    }
  }
}

TEST_CASE("delta rule: sequences that would update one row are reported, while several may read one") {
  Sizes rows(40);
  std::iota(rows.rbegin(), rows.rend(), 0);
  rows[3] = rows[4] = -1;
  rows[2] = rows[37] = rows[39];
  const Sizes bad{2, 37, 39};
  for (const std::int64_t tokens : {1, 20}) {
    DeltaCase call(small(tokens, 40), DType::bfloat16);
    call.state_indices = rows;
    call.with_states();
    for (const Device& device : devices()) {
      INFO(device.name(), ", ", tokens, " tokens");
      const DeltaResults results = call.run(device);
      CHECK(results.error ==
            Holds{device.name().starts_with("cuda") ? "index" : "state_indices[2] is 0; so is a later"});
      call.check(results, bad);
      CHECK((part(results.state, 0, 1, 1024) == part(call.initial_state, 0, 1, 1024)));
      for (const std::int64_t sequence : bad) CHECK(std::isnan(results.out[sequence * tokens * 32]));
      CHECK(results.out[3 * tokens * 32] == 0);
    }
  }
  DeltaCase reading(small(2, 2), DType::bfloat16);
  reading.state_indices = {1, 1};
  reading.states_after = {2};
  reading.with_states().check();
}

TEST_CASE("delta rule: behind an offset that falls, a state is right or untouched") {
  DeltaCase call(small(300), DType::bfloat16);
  const Sizes offsets{0, 290, 20, 300};
  call.cu_seqlens = offsets;
  call.state_indices = {0, 1, 2};
  call.with_states();
  for (const Device& device : devices()) {
    const DeltaResults results = call.run(device);
    CHECK(results.error != "");
    for (const std::int64_t row : {0, 1, 2}) {
      const std::vector<float> before = part(call.initial_state, row, row + 1, 1024);
      const std::vector<float> after = part(results.state, row, row + 1, 1024);
      if (row > 0 && after == before) continue;
      REQUIRE(row != 1);
      std::vector<double> expected(before.begin(), before.end());
      call.inputs.recur(0, offsets[row], offsets[row + 1], expected);
      CHECK(difference(after, {expected.begin(), expected.end()}) <= call.bound);
    }
  }
}

}  // namespace
}  // namespace rudajit::test
