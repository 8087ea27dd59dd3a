// The GGUF operations from C, and in a manifest.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>

#include "rudajit/c/operations.h"
#include "runtime/manifest/manifest.hpp"
#include "support/system.hpp"

namespace rudajit::test {
namespace {

using Shape = std::vector<std::int64_t>;
using Floats = std::vector<float>;

template <class T>
struct Array {
  std::vector<T> values;
  Shape shape;
  rudajit_tensor tensor{values.data(),
                        {RUDAJIT_CPU, 0},
                        static_cast<std::int32_t>(shape.size()),
                        {std::is_same_v<T, float> ? RUDAJIT_FLOAT : RUDAJIT_INT, 32, 1},
                        shape.data(),
                        nullptr,
                        0};
};

/// The numbers from 1 on.
std::shared_ptr<rudajit_weight> counting_weight(const Shape& shape) {
  const Floats values{1, 2, 3, 4, 5, 6, 7, 8};
  std::size_t bytes = sizeof(float);
  for (const std::int64_t size : shape) bytes *= size;
  rudajit_weight* weight = nullptr;
  REQUIRE(rudajit_weight_create(values.data(), bytes, "f32", shape.data(), static_cast<std::int32_t>(shape.size()), 0,
                                nullptr, &weight) == RUDAJIT_OK);
  return {weight, rudajit_weight_free};
}

TEST_CASE("the GGUF operations work from C" * doctest::test_suite("host compiler")) {
  const Array<float> x{{1, 10}, {1, 1, 2}};
  const Array<std::int32_t> indices{{1, 0}, {1, 2}};
  const Array<std::int32_t> bad{{1, 9}, {1, 2}};
  const Array<float> out{Floats(4), {1, 2, 2}};
  const auto experts = counting_weight({2, 2, 2});
  CHECK(rudajit_matmul_selected(&x.tensor, experts.get(), &indices.tensor, &out.tensor, nullptr) == RUDAJIT_OK);
  CHECK(out.values == Floats{65, 87, 21, 43});

  rudajit_selected_options selected{};
  selected.epilogue = {"2 * y + a[0]", &out.tensor, 1};
  CHECK(rudajit_matmul_selected(&x.tensor, experts.get(), &indices.tensor, &out.tensor, &selected) == RUDAJIT_OK);
  CHECK(out.values == Floats{195, 261, 63, 129});
  selected.epilogue.operand_count = 5;
  CHECK(rudajit_matmul_selected(&x.tensor, experts.get(), &indices.tensor, &out.tensor, &selected) ==
        RUDAJIT_ARGUMENT_ERROR);
  CHECK(rudajit_matmul_selected(&x.tensor, experts.get(), &bad.tensor, &out.tensor, nullptr) == RUDAJIT_INDEX_ERROR);
  CHECK(std::string(rudajit_last_error()) == Holds{"indices[0, 1] is 9"});

  const auto table = counting_weight({4, 2});
  std::int32_t status = 0;
  const rudajit_gather_options quiet{&status, nullptr};
  CHECK(rudajit_gather(table.get(), &bad.tensor, &out.tensor, &quiet) == RUDAJIT_OK);
  CHECK((status == 1 && std::isnan(out.values[3])));
  CHECK(rudajit_gather(table.get(), nullptr, &out.tensor, nullptr) == RUDAJIT_ARGUMENT_ERROR);
  CHECK(rudajit_gather(table.get(), &indices.tensor, &out.tensor, nullptr) == RUDAJIT_OK);
  const auto vector = counting_weight({2});
  CHECK(rudajit_add(&out.tensor, vector.get(), &out.tensor, nullptr) == RUDAJIT_OK);
  CHECK(rudajit_multiply(&out.tensor, vector.get(), &out.tensor, nullptr) == RUDAJIT_OK);
  CHECK(out.values == Floats{4, 12, 2, 8});
}

TEST_CASE("a manifest warms experts with their epilogue") {
  const std::string table = "[[operation]]\nname = 'matmul_selected'\nformat = 'q4_k'\ndtype = 'bf16'\n";
  for (const char* target : {"sm_90", "x86-64-v3"}) {
    const auto error = [&](const std::string& keys) {
      return error_of([&] { return manifest_variants(table + keys, Target::named(target)); });
    };
    const auto variants =
        manifest_variants(table + "shape = [8, 32, 256]\nepilogue = 'y*a[1]'\noperands = 2", Target::named(target));
    const auto count = [&](const char* text) {
      return std::ranges::count_if(
          variants, [&](const Variant& variant) { return variant.describe().find(text) != std::string::npos; });
    };
    CHECK(count("epilogue='y*a[1]' operands=2") > 1);
    CHECK(count("epilogue='y*a[1]' operands=2") == count("epilogue=none operands=0"));
    CHECK(error("shape = [32, 256]") == Holds{"shape: it has 2 axes; this operation's weight has 3"});
    CHECK(error("shape = [8, 32, 256]\noperands = 1") == Holds{"no epilogue"});
  }
}

}  // namespace
}  // namespace rudajit::test
