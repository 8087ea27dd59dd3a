#include <doctest/doctest.h>

#include <algorithm>
#include <filesystem>

#include "cache/disk_cache.hpp"
#include "rudajit/kernels.hpp"
#include "support/system.hpp"

namespace rudajit::test {
namespace {

using Outcome = WarmedVariant::Outcome;

WarmReport warm_small(WarmMode mode, const std::function<void(int, int)>& progress = {}) {
  const WeightType weight{.format = Format::named("f32"), .shape = {16, 32}};
  WarmOptions options;
  options.targets = {"x86-64", "x86-64"};
  options.dtypes = {DType::float32};
  options.precisions = {Precision::exact};
  options.mode = mode;
  options.progress = progress;
  return warm(std::vector{weight, weight}, options);
}

bool all_are(const WarmReport& report, Outcome outcome) {
  const auto is_so = [&](const WarmedVariant& variant) { return variant.outcome == outcome; };
  return !report.variants.empty() && std::ranges::all_of(report.variants, is_so);
}

}  // namespace

TEST_SUITE("host compiler") {
  TEST_CASE("warm builds each variant once, even under RUDAJIT_COMPILE=never, and counts its progress") {
    const FreshCache cache;
    const ScopedVariable never("RUDAJIT_COMPILE", "never");
    CHECK(all_are(warm_small(WarmMode::check), Outcome::missing));

    std::vector<int> left;
    const WarmReport report = warm_small(WarmMode::build, [&](int done, int total) { left.push_back(total - done); });
    CHECK(all_are(report, Outcome::compiled));
    CHECK(report.targets == std::vector<std::string>{"x86-64"});
    CHECK(report.oldest_driver == 0);
    CHECK(report.variants.size() == cache.folder.files().size());
    REQUIRE(left.size() == report.variants.size());
    CHECK(left.back() == 0);

    for (const WarmMode mode : {WarmMode::build, WarmMode::check, WarmMode::rebuild}) {
      CHECK(all_are(warm_small(mode), Outcome::found));
    }
  }

  TEST_CASE("warm evicts what else there is, and fails rather than evict its own") {
    const FreshCache cache;
    const auto warm_packs = [](const std::vector<const char*>& formats) {
      WarmInputs inputs;
      for (const char* format : formats) inputs.kernels.push_back({"pack", {{"format", format}}});
      WarmOptions options;
      options.targets = {"x86-64"};
      options.jobs = 1;
      std::vector<Outcome> outcomes;
      for (const WarmedVariant& variant : warm(inputs, options).variants) {
        outcomes.push_back(variant.outcome);
        if (variant.outcome == Outcome::failed) CHECK(variant.error == Holds{"raise RUDAJIT_CACHE_SIZE"});
      }
      return outcomes;
    };
    warm_packs({"f16", "q4_0"});
    // bf16's kernel is as large as f16's, give or take its name.
    const ScopedVariable cap("RUDAJIT_CACHE_SIZE",
                             std::to_string(cache::survey(cache.folder.path(), false).bytes + 200));
    // f16 is the oldest, and is looked for last.
    CHECK(warm_packs({"bf16", "f16"}) == std::vector{Outcome::compiled, Outcome::found});
    const std::vector<std::string> files = cache.folder.files();
    CHECK(files.size() == 2);
    CHECK(warm_packs({"q4_0", "q4_1", "f16", "bf16"}) ==
          std::vector{Outcome::failed, Outcome::failed, Outcome::found, Outcome::found});
    CHECK(cache.folder.files() == files);
  }

  TEST_CASE("warm fails for what another process removes meanwhile") {
    const FreshCache cache;
    const WarmReport report = warm_small(WarmMode::build, [&](int done, int total) {
      if (done == total) std::filesystem::remove(cache.folder.files().at(0));
    });
    CHECK(std::ranges::count(report.variants, Outcome::failed, &WarmedVariant::outcome) == 1);
  }

  TEST_CASE("warm fails for what it cannot store") {
    const TemporaryFolder folder;
    write_text(folder.path() + "/file", "");
    const ScopedVariable below_a_file("RUDAJIT_CACHE_DIR", folder.path() + "/file/cache");
    const WarmReport report = warm_small(WarmMode::build);
    REQUIRE(all_are(report, Outcome::failed));
    CHECK(report.variants[0].error == Holds{"cannot be written"});
  }
}

}  // namespace rudajit::test
