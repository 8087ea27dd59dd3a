#include <doctest/doctest.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <set>
#include <thread>

#include "rudajit/error.hpp"
#include "runtime/device/cpu/host_memory.hpp"
#include "runtime/device/cpu/parallel_for.hpp"
#include "support/devices.hpp"
#include "support/kernels.hpp"
#include "support/system.hpp"

namespace rudajit::test {
namespace {

/// Runs the statements, which see `float* p`, `task` and `scratch`.
void run_on(const Device& device, const std::string& statements, float* data, std::uint32_t tasks = 1,
            int scratch_bytes = 0) {
  const KernelTemplate& kernel = host_kernel(
      "extern \"C\" int getpid();\nstruct Test { struct Arguments { float* p; };\n"
      "static void run(const Arguments& a, long long task, void* scratch) { float* p = a.p;" +
      statements + "}};");
  const Launch launch{
      .variant = {kernel, device.backend().target(), {}}, .grid = {tasks, 1, 1}, .shared_bytes = scratch_bytes};
  device.backend().launch(launch, static_cast<const void*>(&data), {});
}

}  // namespace

TEST_CASE("parallel_for runs each task once, and each worker takes its tasks in order") {
  for (const int workers : {1, 2, 5}) {
    std::vector<std::vector<std::int64_t>> taken(workers);
    parallel_for(1000, workers, [&](std::int64_t task, int worker) { taken[worker].push_back(task); });
    std::multiset<std::int64_t> all;
    for (const auto& tasks : taken) {
      CHECK(std::ranges::is_sorted(tasks));
      all.insert(tasks.begin(), tasks.end());
    }
    CHECK(all.size() == 1000);
    CHECK(std::set(all.begin(), all.end()).size() == 1000);
    CHECK(*all.rbegin() == 999);
  }
}

TEST_CASE("shares run each task once, and the end of a run stays with its worker") {
  for (const int workers : {3, 5}) {
    std::vector<std::atomic<int>> runs(300);
    std::vector<int> runners(300);
    parallel_for(Shares{.count = 3, .tasks_each = 100, .unshared = 100}, workers, [&](std::int64_t task, int worker) {
      ++runs[task];
      runners[task] = worker;
    });
    for (int task = 0; task < 300; ++task) REQUIRE(runners[task] == task / 100);

    parallel_for(Shares{.count = 3, .tasks_each = 100}, workers, [&](std::int64_t task, int worker) {
      ++runs[task];
      runners[task] = worker;
    });
    CHECK(std::ranges::max(runners) < 3);
    CHECK(std::count(runs.begin(), runs.end(), 2) == 300);
  }
}

TEST_CASE("shares all run inside another parallel region, where the team is one thread") {
  std::atomic<int> runs{0};
  parallel_for(2, 2, [&](std::int64_t /*task*/, int /*worker*/) {
    parallel_for(Shares{.count = 4, .tasks_each = 5, .unshared = 5}, 4, [&](std::int64_t, int) { ++runs; });
  });
  CHECK(runs == 40);
}

TEST_CASE("a single task runs on the calling thread") {
  std::thread::id runner;
  parallel_for(1, 4, [&](std::int64_t /*task*/, int /*worker*/) { runner = std::this_thread::get_id(); });
  CHECK((runner == std::this_thread::get_id()));
}

TEST_CASE("a senseless number of threads is refused") {
  CHECK_THROWS_AS(set_cpu_threads(0), ArgumentError);
  CHECK_THROWS_AS(set_cpu_threads(1'000'000), ArgumentError);
}

TEST_CASE("large buffers start on a huge page, and absurd ones are an error") {
  constexpr std::size_t huge_page = 2 << 20;
  const Buffer buffer = allocate_host(huge_page + 1);
  buffer.get()[huge_page] = std::byte{1};
  CHECK(reinterpret_cast<std::uintptr_t>(buffer.get()) % huge_page == 0);
  CHECK_THROWS_AS(allocate_host(std::size_t{1} << 60), Error);
  CHECK_THROWS_AS(allocate_host(~std::size_t{0}), Error);
}

TEST_SUITE("host compiler") {
  TEST_CASE("the CPU opens at every level that it runs, and refuses the others") {
    for (const std::string name :
         {"x86-64", "x86-64-v3", "x86-64-v4", "x86-64-v4-vnni", "x86-64-v4-bf16", "armv8-a", "armv8.2-a"}) {
      CAPTURE(name);
      const Target target = Target::named(name);
      if (cpu_runs(target.cpu)) {
        CHECK(Device::open("cpu:" + name).target() == name);
        CHECK(ramp_is_right(Device::open("cpu:" + name), 1));
      } else {
        CHECK(error_of([&] { Device::open("cpu:" + name); }) == Holds{"cannot run " + name});
        CHECK_THROWS_AS(Device::open("cpu").backend().launch(ramp_launch(target, 1, 1), nullptr, {}), Error);
      }
    }
  }

  TEST_CASE("each worker has scratch of its own") {
    const ScopedThreads threads(4);
    std::vector<float> sums(200);
    run_on(Device::open("cpu"), R"(
      volatile float* own = static_cast<float*>(scratch);
      for (int i = 0; i < 5000; ++i) own[i] = task;
      for (int i = 0; i < 5000; ++i) p[task] += own[i];
      p[task] += reinterpret_cast<unsigned long>(scratch) % 64;)",
           sums.data(), sums.size(), 5000 * sizeof(float));
    for (int task = 0; task < 200; ++task) REQUIRE(sums[task] == 5000.F * static_cast<float>(task));
  }

  TEST_CASE("a kernel reaches the import table, and not the process") {
    const Device lowest = Device::open(cpu_runs(CpuLevel::x86_64) ? "cpu:x86-64" : "cpu:armv8-a");
    std::vector<float> values{2.5F, 1.F / 3, 1.F};
    run_on(lowest, "p[0] = __builtin_rintf(p[0]); p[1] = (_Float16)p[1]; p[2] = __builtin_expf(p[2]);", values.data());
    CHECK(values == std::vector{2.F, 1365.F / 4096, std::exp(1.F)});
    CHECK(error_of([&] { run_on(lowest, "p[0] = getpid();", values.data()); }) == Holds{"it needs getpid"});
  }

  TEST_CASE("a child computes after a threaded call in its parent") {
    const ScopedThreads threads(3);
    const Device cpu = Device::open("cpu");
    REQUIRE(ramp_is_right(cpu, 1));
    CHECK(Child([&] { return ramp_is_right(cpu, 1); }).succeeds());
    CHECK(ramp_is_right(cpu, 1));
  }

  TEST_CASE("a child that is forked during a compile computes, and compiles") {
    if (!Child::works_beside_threads()) return;
    const FreshCache cache;
    const ScopedThreads threads(1);
    const Device cpu = Device::open("cpu");
    std::atomic<int> slope = 300;
    const std::jthread compiler([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) ramp_is_right(cpu, ++slope);
    });
    for (int i = 0; i < 5; ++i) {
      std::this_thread::sleep_for(std::chrono::milliseconds(3));
      CHECK(Child([&] { return ramp_is_right(cpu, slope) && ramp_is_right(cpu, -slope); }).succeeds());
    }
  }
}

}  // namespace rudajit::test
