#include "rudajit/tuning.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <deque>
#include <filesystem>
#include <set>

#include "cache/disk_cache.hpp"
#include "rudajit/error.hpp"
#include "rudajit/kernels.hpp"
#include "runtime/tuning/lookup.hpp"
#include "runtime/tuning/store.hpp"
#include "support/devices.hpp"
#include "support/system.hpp"
#include "tools/support/random_data.hpp"
#include "tools/timing/race.hpp"

namespace rudajit::test {
namespace {

constexpr DType dtype = DType::bfloat16;
constexpr Precision precision = Precision::fast;
constexpr std::int64_t rows = 32;

/// A weight with an empty cache, and no tuned plan left in memory by it or for it.
struct Tunable {
  explicit Tunable(Device device) : device(device) {
    tuning::forget_loaded_plans();
    REQUIRE(plans.size() > 1);
  }
  Tunable(const Tunable&) = delete;
  Tunable& operator=(const Tunable&) = delete;
  ~Tunable() { tuning::forget_loaded_plans(); }

  [[nodiscard]] const Target& target() const { return device.backend().target(); }
  [[nodiscard]] NamedPlan current(std::int64_t count = rows) const { return current_plan(w, count, dtype, precision); }
  [[nodiscard]] tuning::Record record(const std::string& model, const std::string& plan) const {
    return {tuning::Case::of(w.packed().extent, rows, dtype, precision), model, plan};
  }
  [[nodiscard]] double error_with(const PlanChoices* plan, std::int64_t count = rows) const {
    const timing::Activations x(dtype, count, matrix.k, 1);
    const timing::Expected expected(x, matrix, std::span(&count, 1));
    return timing::DeviceOperands(device, x, {matrix.n, matrix.k})
        .contender({.rows = count}, expected, std::span(&w, 1), {.precision = precision, .plan = plan})
        .error;
  }
  [[nodiscard]] std::vector<WarmedVariant> warmed(WarmMode mode) const {
    WarmOptions options;
    options.targets = {device.target()};
    options.dtypes = {dtype};
    options.precisions = {precision};
    options.mode = mode;
    return warm(std::vector<WeightType>{{matrix.format, {matrix.n, matrix.k}}}, options).variants;
  }
  /// Keeps a plan that needs a variant which no default plan does.
  [[nodiscard]] NamedPlan keep_plan_of_own_variant() const {
    const std::size_t untuned = warmed(WarmMode::check).size();
    for (const NamedPlan& plan : plans) {
      keep_plan(w, rows, dtype, precision, plan.choices);
      if (warmed(WarmMode::check).size() > untuned) return plan;
    }
    throw std::logic_error("no plan has a variant of its own");
  }

  Device device;
  std::vector<std::byte> blocks = support::random_blocks(Format::named("q8_0"), std::int64_t{200} * 512, 1);
  support::BlockMatrix matrix{blocks, Format::named("q8_0"), 200, 512};
  Weight w{blocks, matrix.format, std::array{matrix.n, matrix.k}, false, device};
  std::vector<NamedPlan> plans = matmul_plans(w, rows, dtype, precision);
  FreshCache cache;
};

TEST_CASE("plans have distinct names, and a call takes only one of them") {
  for (const Device device : devices()) {
    const Tunable tunable(device);
    CHECK(tunable.plans[0].description == "default");
    std::set<std::string> names;
    for (const NamedPlan& plan : tunable.plans) CHECK(names.insert(plan.description).second);
    CHECK(tunable.error_with(&tunable.plans.front().choices) < 1e-2);
    CHECK(tunable.error_with(&tunable.plans.back().choices) < 1e-2);

    const PlanChoices invented{12345};
    CHECK_THROWS_AS(static_cast<void>(tunable.error_with(&invented)), ArgumentError);
    CHECK_THROWS_AS(keep_plan(tunable.w, rows, dtype, precision, invented), ArgumentError);
    CHECK(error_of([&] { matmul_plans(tunable.w, 0, dtype, precision); }) == Holds{"1 to 8192 rows"});
  }
}

TEST_CASE("a kept plan serves its own case alone, until the default is kept") {
  for (const Device device : devices()) {
    const Tunable tunable(device);
    CHECK(tunable.current() == tunable.plans[0]);
    const NamedPlan kept = tunable.keep_plan_of_own_variant();
    CHECK(tunable.current(32) == kept);
    CHECK(tunable.current(17) == kept);
    CHECK(tunable.current(16).description == "default");
    CHECK(tunable.current(33).description == "default");
    CHECK(current_plan(tunable.w, rows, DType::float16, precision).description == "default");
    CHECK(current_plan(tunable.w, rows, dtype, Precision::exact).description == "default");
    CHECK(tunable.error_with(nullptr, 17) < 1e-2);

    keep_plan(tunable.w, rows, dtype, precision, tunable.plans[0].choices);
    CHECK(tunable.current() == tunable.plans[0]);
  }
}

TEST_CASE("a tuned variant that cannot be had gives way to the default, and warm builds it") {
  for (const Device device : devices()) {
    const Tunable tunable(device);
    CHECK(!tunable.warmed(WarmMode::build).empty());
    const NamedPlan kept = tunable.keep_plan_of_own_variant();
    {
      const ScopedVariable never("RUDAJIT_COMPILE", "never");
      CHECK(tunable.error_with(nullptr) < 1e-2);
      CHECK(tunable.current().description == "default");
    }
    const auto built = tunable.warmed(WarmMode::build);
    CHECK(std::ranges::count(built, WarmedVariant::Outcome::compiled, &WarmedVariant::outcome) > 0);
    tuning::forget_loaded_plans();
    const ScopedVariable never("RUDAJIT_COMPILE", "never");
    CHECK(tunable.current() == kept);
    CHECK(tunable.error_with(nullptr) < 1e-2);
  }
}

TEST_CASE("plans of another device model or version are not used, and stay in the file") {
  const Tunable tunable(devices().front());
  const std::string model = tunable.device.model();
  cache::DiskCache disk({.writable = tunable.cache.folder.path()}, [](const std::string&) {});
  const cache::Key key = tuning::store_key(tunable.target());
  const std::string future_field = "q9_z 200 512 bfloat16 fast 32 " + model;
  disk.find_or_build(key, [&] { return cache::Entry{{future_field, "stages=3"}}; });

  tuning::write_record(tunable.target(), tunable.record("Another Card", tunable.plans[1].description));
  CHECK(tunable.current().description == "default");
  tuning::write_record(tunable.target(), tunable.record(model, "retired_choice=7"));
  keep_plan(tunable.w, 1, dtype, precision, tunable.plans[0].choices);
  CHECK(tunable.current().description == "default");

  const cache::Entry entry = disk.find(key).value_or(cache::Entry{});
  CHECK(entry.at(future_field) == "stages=3");
  CHECK(entry.at("q8_0 200 512 bfloat16 fast 32 " + model) == "retired_choice=7");
  CHECK(entry.at("q8_0 200 512 bfloat16 fast 32 Another Card") == tunable.plans[1].description);
}

TEST_CASE("a read-only cache gives its plans, unless the writable one has its own") {
  const Tunable tunable(devices().front());
  keep_plan(tunable.w, rows, dtype, precision, tunable.plans[1].choices);
  const FreshCache writable;
  const ScopedVariable shipped("RUDAJIT_CACHE_PATH", tunable.cache.folder.path());
  CHECK(tunable.current() == tunable.plans[1]);
  keep_plan(tunable.w, rows, dtype, precision, tunable.plans[0].choices);
  CHECK(tunable.current() == tunable.plans[0]);
}

TEST_CASE("a damaged store means the defaults, and one that cannot be written is an error") {
  const Tunable tunable(devices().front());
  keep_plan(tunable.w, rows, dtype, precision, tunable.plans[1].choices);
  const std::string store = tunable.cache.folder.files().at(0);
  std::filesystem::resize_file(store, std::filesystem::file_size(store) - 1);
  CHECK(tunable.current().description == "default");

  const ScopedVariable below_a_file("RUDAJIT_CACHE_DIR", store + "/cache");
  CHECK(error_of([&] { keep_plan(tunable.w, rows, dtype, precision, tunable.plans[1].choices); }) ==
        Holds{"cannot keep a tuned plan"});
}

TEST_CASE("processes that keep plans at once lose none") {
  const FreshCache cache;
  const Target target = Target::named("sm_90");
  const WeightExtent extent{Format::named("q4_k"), 1, 64, 256};
  std::deque<Child> children;
  for (int child = 0; child < 8; ++child) {
    children.emplace_back([&] {
      for (i64 count = 1; count <= 16; count *= 2) {
        const auto tuned = tuning::Case::of(extent, count, dtype, precision);
        tuning::write_record(target, {tuned, "Card " + std::to_string(child), "stages=2"});
      }
      return true;
    });
  }
  for (Child& child : children) CHECK(child.succeeds());
  CHECK(tuning::read_records(target).size() == 40);
  CHECK(cache.folder.files().size() == 1);
}

}  // namespace
}  // namespace rudajit::test
