// The C API's core. The operations' own tests cover their C functions.
#include <doctest/doctest.h>

#include <array>
#include <string>
#include <thread>

#include "rudajit/rudajit.h"
#include "runtime/log.hpp"
#include "support/models.hpp"

namespace rudajit::test {
namespace {

constexpr rudajit_dtype float32{RUDAJIT_FLOAT, 32, 1};
constexpr rudajit_place host{RUDAJIT_CPU, 0};

/// [[1, 2, 3], [4, 5, 6]], and operands for it.
struct Case {
  explicit Case(const rudajit_device* device = nullptr) {
    REQUIRE(rudajit_weight_create(values.data(), sizeof values, "f32", shape.data(), 2, 0, device, &w) == RUDAJIT_OK);
  }
  Case(const Case&) = delete;
  Case& operator=(const Case&) = delete;
  ~Case() { rudajit_weight_free(w); }

  std::array<float, 6> values{1, 2, 3, 4, 5, 6};
  std::array<int64_t, 2> shape{2, 3};
  rudajit_weight* w = nullptr;
  std::array<float, 6> inputs{0, 1, 0, 10, 0, 100};
  std::array<float, 2> sums{};
  int64_t every_other = 2;
  rudajit_tensor x{inputs.data(), host, 1, float32, &shape[1], &every_other, sizeof(float)};
  rudajit_tensor out{sums.data(), host, 1, float32, shape.data(), nullptr, 0};
};

std::string failure(rudajit_status status, rudajit_status expected = RUDAJIT_ARGUMENT_ERROR) {
  CHECK(status == expected);
  return rudajit_last_error();
}

TEST_SUITE_BEGIN("host compiler");

TEST_CASE("the C API multiplies tensors with strides and a byte offset") {
  Case c;
  const uint64_t before = rudajit_stats().memory_hits;
  REQUIRE(rudajit_matmul(&c.x, c.w, &c.out, nullptr) == RUDAJIT_OK);
  CHECK(c.sums == std::array<float, 2>{321, 654});

  const rudajit_tensor bias{c.values.data(), host, 1, float32, c.shape.data(), nullptr, 0};
  rudajit_matmul_options options{};
  options.bias = &bias;
  REQUIRE(rudajit_matmul(&c.x, c.w, &c.out, &options) == RUDAJIT_OK);
  CHECK(c.sums == std::array<float, 2>{322, 656});
  CHECK(rudajit_stats().memory_hits > before);
}

TEST_CASE("the C API moves, slices and reads back a weight on another device") {
  const Case c;
  rudajit_device* sim = nullptr;
  rudajit_weight* moved = nullptr;
  rudajit_weight* rows = nullptr;
  rudajit_weight* row = nullptr;
  rudajit_buffer* buffer = nullptr;
  REQUIRE(rudajit_device_open("sim", &sim) == RUDAJIT_OK);
  REQUIRE(rudajit_weight_to(c.w, sim, &moved) == RUDAJIT_OK);
  rudajit_device_free(sim);
  REQUIRE(rudajit_weight_slice(moved, 1, 2, &rows) == RUDAJIT_OK);
  REQUIRE(rudajit_weight_at(rows, 0, &row) == RUDAJIT_OK);
  CHECK(failure(rudajit_weight_at(rows, 1, &row), RUDAJIT_INDEX_ERROR) == Holds{"1"});

  rudajit_weight_info info;
  REQUIRE(rudajit_weight_describe(row, &info) == RUDAJIT_OK);
  CHECK(std::string(info.format) == "f32");
  CHECK(info.ndim == 1);
  CHECK(info.file_bytes == 12);
  std::array<float, 3> values{};
  REQUIRE(rudajit_allocate(info.device, 12, &buffer) == RUDAJIT_OK);
  CHECK(rudajit_upload(info.device, rudajit_buffer_data(buffer), values.data(), 12, nullptr) == RUDAJIT_OK);
  CHECK(rudajit_weight_blocks(row, rudajit_buffer_data(buffer), 12, nullptr) == RUDAJIT_OK);
  CHECK(rudajit_synchronize(info.device, nullptr) == RUDAJIT_OK);
  CHECK(rudajit_download(info.device, values.data(), rudajit_buffer_data(buffer), 12, nullptr) == RUDAJIT_OK);
  CHECK(values == std::array<float, 3>{4, 5, 6});
  rudajit_buffer_free(buffer);
  for (rudajit_weight* weight : {moved, rows, row}) rudajit_weight_free(weight);
}

TEST_CASE("the C API turns each mistake into a status and a text") {
  Case c;
  const auto with = [&](const auto& change, rudajit_status expected = RUDAJIT_ARGUMENT_ERROR) {
    rudajit_tensor x = c.x;
    change(x);
    return failure(rudajit_matmul(&x, c.w, &c.out, nullptr), expected);
  };
  CHECK(failure(rudajit_matmul(nullptr, c.w, &c.out, nullptr)) == "x is null");
  CHECK(failure(rudajit_matmul(&c.x, nullptr, &c.out, nullptr)) == "w is null");
  CHECK(with([](auto& x) { x.ndim = 33; }) == "x has 33 axes; it must have 0 to 32");
  CHECK(with([](auto& x) { x.shape = nullptr; }) == "x has axes, but its shape is null");
  CHECK(with([](auto& x) { x.data = nullptr; }) == "x has elements, but its data is null");
  CHECK(with([](auto& x) { x.device = {RUDAJIT_CUDA, 1}; }) == Holds{"x is on cuda:1; it must be on cpu"});
  CHECK(with([](auto& x) { x.device = {}; }) == Holds{"x is on DLPack device type 0"});
  CHECK(with([](auto& x) { x.dtype.lanes = 4; }, RUDAJIT_TYPE_ERROR) == Holds{"32 bits and 4 lanes"});
  CHECK(with([](auto& x) { x.dtype.code = RUDAJIT_INT; }, RUDAJIT_TYPE_ERROR) == Holds{"x is int32"});

  rudajit_model* model = nullptr;
  CHECK(failure(rudajit_open_gguf("/nowhere.gguf", nullptr, &model), RUDAJIT_ERROR) == Holds{"/nowhere.gguf"});
  CHECK(model == nullptr);
  std::jthread([] { CHECK(std::string(rudajit_last_error()).empty()); }).join();
}

TEST_CASE("the C API lists a model's tensors and metadata") {
  support::GgufWriter writer;
  using support::GgufType;
  writer.add_metadata("list", GgufType::array, GgufType::i32, std::uint64_t{2}, -3, 4);
  writer.add_metadata("name", GgufType::string, "tiny");
  add_random_tensor(writer, "w", "q8_0", {2, 64});
  const ModelFolder folder;
  rudajit_model* model = nullptr;
  REQUIRE(rudajit_open_gguf(folder.save(writer).c_str(), nullptr, &model) == RUDAJIT_OK);

  rudajit_tensor_info tensor;
  CHECK(rudajit_model_tensor_count(model) == 1);
  REQUIRE(rudajit_model_tensor(model, 0, &tensor) == RUDAJIT_OK);
  CHECK(std::string(tensor.name) + ' ' + tensor.format + ' ' + std::to_string(tensor.shape[1]) == "w q8_0 64");
  CHECK(failure(rudajit_model_tensor(model, 1, &tensor), RUDAJIT_INDEX_ERROR) == "index is 1; there are 1 items");

  const char* key = nullptr;
  rudajit_value value;
  REQUIRE(rudajit_model_key(model, rudajit_model_key_count(model) - 1, &key) == RUDAJIT_OK);
  REQUIRE(rudajit_model_metadata(model, key, &value) == RUDAJIT_OK);
  CHECK(value.kind == RUDAJIT_VALUE_TEXT);
  CHECK(std::string(value.text, value.size) == "tiny");
  REQUIRE(rudajit_model_metadata(model, "list", &value) == RUDAJIT_OK);
  CHECK(value.size == 2);
  REQUIRE(rudajit_value_item(&value, 0, &value) == RUDAJIT_OK);
  CHECK(value.kind == RUDAJIT_VALUE_INT);
  CHECK(value.integer == -3);
  CHECK(failure(rudajit_model_metadata(model, "no", &value)) == "the metadata has no key \"no\"");
  rudajit_model_free(model);
}

TEST_SUITE_END();

TEST_CASE("a log sink gets the messages from its level up, until it is taken away") {
  std::string seen;
  const rudajit_log_sink sink = [](void* text, int32_t level, const char* message) {
    *static_cast<std::string*>(text) += std::to_string(level) + message;
  };
  REQUIRE(rudajit_set_log_sink(sink, &seen, RUDAJIT_LOG_INFO) == RUDAJIT_OK);
  log_debug("a");
  log_info("b");
  log_warning("c");
  REQUIRE(rudajit_set_log_sink(nullptr, nullptr, RUDAJIT_LOG_WARNING) == RUDAJIT_OK);
  log_info("d");
  CHECK(seen == "1b2c");
}

}  // namespace
}  // namespace rudajit::test
