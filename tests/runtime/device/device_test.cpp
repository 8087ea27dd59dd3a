// What every device does alike.
#include <doctest/doctest.h>

#include <atomic>
#include <numeric>
#include <thread>

#include "rudajit/error.hpp"
#include "rudajit/kernels.hpp"
#include "support/devices.hpp"
#include "support/kernels.hpp"
#include "support/system.hpp"

namespace rudajit::test {

TEST_CASE("a device's name opens the same device") {
  for (const Device& device : devices()) {
    CHECK(Device::open(device.name()) == device);
    CHECK_FALSE(device.model().empty());
  }
  CHECK(Device::open("cpu:native") == Device::open("cpu"));
}

TEST_CASE("a bad device name is refused") {
  for (const char* name : {"", "gpu", "cpu:", "cpu:sm_90", "cuda:", "cuda:-1", "cuda:0x", "sim:x86-64", "sim:sm_90a"}) {
    CAPTURE(std::string(name));
    CHECK_THROWS_AS(Device::open(name), ArgumentError);
  }
  CHECK_THROWS_AS(Device::open("cuda:4000"), Error);
}

TEST_CASE("memory is aligned and holds what was uploaded") {
  for (const Device& device : devices()) {
    for (const int count : {0, 1, 1000, 600'000}) {
      std::vector<int> values(count);
      std::iota(values.begin(), values.end(), 7);
      const DeviceArray array(device, values);
      CHECK(reinterpret_cast<std::uintptr_t>(array.data()) % 256 == 0);
      CHECK(array.read() == values);
    }
  }
}

TEST_CASE("a launch compiles once, and is then a hit in memory") {
  for (const Device& device : devices()) {
    CAPTURE(device.name());
    const FreshCache cache;
    const Stats before = stats();
    CHECK(ramp_is_right(device, 3));
    CHECK(ramp_is_right(device, 3, 1));
    CHECK(ramp_is_right(device, 3, 0));
    CHECK(ramp_is_right(device, -4));
    CHECK(stats().compiled - before.compiled == 2);
    CHECK(stats().memory_hits - before.memory_hits == 2);
    CHECK(cache.folder.files().size() == 2);
  }
}

TEST_CASE("threads that miss one variant at once compile it once") {
  for (const Device& device : devices()) {
    CAPTURE(device.name());
    const FreshCache cache;
    const Stats before = stats();
    std::atomic<int> right = 0;
    {
      std::vector<std::jthread> threads(8);
      for (std::jthread& thread : threads) thread = std::jthread([&] { right += ramp_is_right(device, 5) ? 1 : 0; });
    }
    CHECK(right == 8);
    CHECK(stats().compiled - before.compiled == 1);
    CHECK(stats().disk_hits == before.disk_hits);
  }
}

TEST_CASE("scratch carries values between launches, and two that live at once are apart") {
  constexpr int count = 500;
  for (const Device& device : devices()) {
    CAPTURE(device.name());
    Backend& backend = device.backend();
    const auto stream = device.create_stream();
    const DeviceArray<int> out(device, count);
    {
      const Scratch first(backend, count * sizeof(int), *stream);
      const Scratch second(backend, count * sizeof(int), *stream);
      auto* a = reinterpret_cast<int*>(first.data());
      auto* b = reinterpret_cast<int*>(second.data());
      for (const RampArguments& arguments :
           {RampArguments{a, nullptr, count}, RampArguments{b, a, count}, RampArguments{out.data(), a, count}}) {
        backend.launch(ramp_launch(backend.target(), 1, count), &arguments, *stream);
      }
    }
    const std::vector<int> values = out.read(*stream);
    for (int i = 0; i < count; ++i) REQUIRE(values[i] == 2 * i);
  }
}

TEST_CASE("timing runs the work once") {
  constexpr int count = 100;
  for (const Device& device : devices()) {
    CAPTURE(device.name());
    REQUIRE(ramp_is_right(device, 1));
    const DeviceArray<int> sums(device, count);
    const RampArguments arguments{.out = sums.data(), .in = sums.data(), .count = count};
    const Launch launch = ramp_launch(device.backend().target(), 1, count);
    CHECK(device.time([&](Stream stream) { device.backend().launch(launch, &arguments, stream); }) > 0);
    CHECK(sums.read().back() == count - 1);
  }
}

}  // namespace rudajit::test
