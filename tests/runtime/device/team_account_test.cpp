#include "runtime/device/cpu/team_account.hpp"

#include <doctest/doctest.h>

#include <atomic>
#include <thread>
#include <vector>

#include "runtime/device/cpu/parallel_for.hpp"
#include "support/devices.hpp"

namespace rudajit::test {
namespace {

using namespace std::chrono_literals;

TEST_SUITE_BEGIN("cpu");

TEST_CASE("a team rests after it has lost time repeatedly, and not after one long pause") {
  TeamAccount account;
  TeamAccount::Clock::time_point now(1h);
  const auto rests_after = [&](int calls, auto taken, auto alone) {
    for (int call = 0; call < calls; ++call) account.enter(now += taken, taken, alone);
    return account.rests_at(now);
  };
  for (int round = 0; round < 10; ++round) {
    CHECK(!rests_after(1, 2s, 40us));
    CHECK(!rests_after(1000, 20us, 40us));
  }
  CHECK(rests_after(3, 8ms, 40us));
  CHECK(!account.rests_at(now += 10ms));
  CHECK(rests_after(100, 8ms, 40us));
  CHECK(account.rests_at(now += 100ms));
  CHECK(!account.rests_at(now += 1s));
  CHECK(!rests_after(1000, 20us, 40us));
  CHECK(!rests_after(1, 8ms, 40us));
}

TEST_CASE("every task runs once while the team rests, and a long call still gets help") {
  if (available_cores() < 2) return report_skipped("there is one core");
  // In a thread of its own, so that the rest ends with the test.
  std::jthread([] {
    for (const bool in_shares : {false, true}) {
      for (const auto each : {0us, 500us}) {
        for (int wait = 0; wait < 3; ++wait) {
          parallel_for(Shares{2, 1, 1}, 2, [](std::int64_t, int worker) { std::this_thread::sleep_for(worker * 8ms); });
        }
        std::vector<std::atomic<int>> runs(40);
        std::atomic<bool> helped = false;
        const auto body = [&](std::int64_t task, int worker) {
          ++runs[task];
          if (worker != 0) helped = true;
          std::this_thread::sleep_for(each);
        };
        in_shares ? parallel_for(Shares{2, 20, 1}, 2, body) : parallel_for(std::int64_t{40}, 2, body);
        CHECK(std::ranges::all_of(runs, [](const auto& count) { return count == 1; }));
        if (in_shares && each > 0us) CHECK(helped);
      }
    }
  }).join();
}

TEST_SUITE_END();

}  // namespace
}  // namespace rudajit::test
