// What only a real driver can show.
#include <doctest/doctest.h>

#include "runtime/device/cuda/context.hpp"
#include "runtime/device/cuda/graph.hpp"
#include "support/devices.hpp"
#include "support/kernels.hpp"
#include "support/system.hpp"

namespace rudajit::test {
namespace {

/// out[i] = (slope + 1) * i, by way of scratch.
void ramp_through_scratch(Backend& backend, int slope, int* out, int count, Stream stream) {
  const Scratch scratch(backend, count * sizeof(int), stream);
  const RampArguments first{.out = reinterpret_cast<int*>(scratch.data()), .count = count};
  const RampArguments second{.out = out, .in = first.out, .count = count};
  backend.launch(ramp_launch(backend.target(), slope, count), &first, stream);
  backend.launch(ramp_launch(backend.target(), 1, count), &second, stream);
}

}  // namespace

TEST_CASE("a graph captured on a small call replays rightly after a large one") {
  constexpr int small = 8;
  constexpr int large = 1 << 22;
  for (const Device& device : real_gpus()) {
    Backend& backend = device.backend();
    const auto stream = device.create_stream();
    const DeviceArray<int> eager(device, large);
    const DeviceArray<int> replayed(device, small);
    ramp_through_scratch(backend, 2, eager.data(), small, {});
    device.synchronize();

    const Graph graph(system_driver(), handle_of(*stream),
                      [&] { ramp_through_scratch(backend, 2, replayed.data(), small, *stream); });
    CHECK(replayed.read(*stream).back() == 0);
    ramp_through_scratch(backend, 6, eager.data(), large, *stream);
    graph.replay(handle_of(*stream));
    CHECK(replayed.read(*stream) == std::vector{0, 3, 6, 9, 12, 15, 18, 21});
    CHECK(eager.read(*stream).back() == 7 * (large - 1));
  }
}

TEST_CASE("the GPU works after a cold call under capture") {
  for (const Device& device : real_gpus()) {
    const DeviceArray<int> out(device, 1);
    const auto cold = [&](Stream stream) { ramp_through_scratch(device.backend(), 401, out.data(), 1, stream); };
    CHECK(error_of([&] { static_cast<void>(device.time(cold)); }) == Holds{"captured in a graph"});
    CHECK(ramp_is_right(device, 401));
  }
}

}  // namespace rudajit::test
