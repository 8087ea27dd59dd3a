// The simulator is stricter than the hardware: plain CUDA C++ that it must refuse.
#include "faults.hpp"

#include <set>

#include "support/devices.hpp"
#include "support/kernels.hpp"

namespace rudajit::test {

TEST_SUITE("host compiler") {
  TEST_CASE("sim: an access outside a buffer") {
    check_fault({.statements = "out[t + 1] = 1;"},
                "thread 31 of block (0, 0, 0) at test.hpp:1 writes 4 bytes at offset 128 of a buffer of 128 bytes");
    check_fault({.statements = "out[t] = in[t - 1];", .in = Words(32)}, "reads 4 bytes at offset -4 of a buffer");
    check_fault({.statements = "*reinterpret_cast<uint4*>(out) = *reinterpret_cast<const uint4*>(in);", .in = Words(3)},
                "reads 16 bytes at offset 0 of a buffer of 12 bytes");
    check_fault({.statements = "atomicAdd(out + 32, 1);"}, "at test.hpp:1 atomically updates 4 bytes at offset 128");
    check_fault({.statements = "out[t] = *reinterpret_cast<u32*>(u64{in[0]});", .in = {0}}, "at address 0x0");
  }

  TEST_CASE("sim: host memory, freed memory and scratch past its size are outside every buffer") {
    const Device sim = Device::open("sim");
    const Snippet store{.statements = "out[t] = 1;"};
    Words host(32);
    CHECK(error_of([&] { store.launch(sim, nullptr, host.data()); }) == Holds{"outside every buffer"});
    CHECK(error_of([&] { sim.download(std::as_writable_bytes(std::span(host)), sim.allocate(4).get()); }) ==
          Holds{"cannot download 128 bytes"});
    std::uint32_t* freed = DeviceArray<std::uint32_t>(sim, 32).data();
    CHECK(error_of([&] { store.launch(sim, nullptr, freed); }) == Holds{"outside every buffer"});
    for (const std::size_t bytes : {128, 124}) {
      const Scratch scratch(sim.backend(), bytes, {});
      const std::string error =
          error_of([&] { store.launch(sim, nullptr, reinterpret_cast<std::uint32_t*>(scratch.data())); });
      CHECK(error == Holds{bytes == 128 ? "no error" : "offset 124 of a buffer of 124 bytes"});
    }
  }

  TEST_CASE("sim: an access outside shared memory") {
    check_fault({.statements = "shared[t] = 1;", .shared_bytes = 124},
                "thread 31 of block (0, 0, 0) at test.hpp:1 writes 4 bytes at offset 124 of 124 bytes of dynamic "
                "shared memory");
    check_fault({.statements = "__shared__ u32 a[31], c[32]; a[t] = c[t] = t; __syncwarp(); out[t] = a[0] + c[t ^ 1];"},
                "at offset 124 of a shared variable of 124 bytes, out of bounds");
  }

  TEST_CASE("sim: a misaligned vector access") {
    check_fault(
        {.statements = "\nconst uint4 v = *reinterpret_cast<const uint4*>(in + 2); out[t] = v.x;", .in = Words(8)},
        "at test.hpp:2 makes a misaligned access: its type needs a multiple of 16 bytes, and the address is 8 past "
        "one");
    check_fault({.statements = "*reinterpret_cast<float2*>(shared + t) = {1, 2};", .threads = 2, .shared_bytes = 64},
                "thread 1 of block (0, 0, 0) at test.hpp:1 makes a misaligned access");
    check_fault({.statements = "__shared__ float tile[8]; reinterpret_cast<float4&>(tile[t]) = {};", .threads = 2},
                "thread 1 of block (0, 0, 0) at test.hpp:1 makes a misaligned access");
  }

  TEST_CASE("sim: a race on shared memory") {
    const auto racy = [](const std::string& statements) {
      return Snippet{.statements = statements, .out_words = 64, .threads = 64, .shared_bytes = 256};
    };
    check_fault(racy("shared[t] = t; out[t] = shared[t ^ 32];"), "in a race with");
    check_fault(racy("shared[t] = t; __syncwarp(); out[t] = shared[t ^ 32];"), "in a race with");
    check_fault(racy("shared[t] = t; out[t] = __shfl_xor_sync(~0U, t, 1); out[t] += shared[t ^ 1];"), "in a race with");
    check_fault(racy("shared[0] = t;"), "in a race with the write by thread");
    check_fault(racy("shared[t] = t; __syncthreads(); out[t] = shared[0]; __syncwarp(); if (t == 0) shared[0] = 9;"),
                "in a race with");
    check_fault(racy("if (t == 0) shared[0] = 0; atomicAdd(shared, 1);"), "in a race with");
    check_fault(racy("if (t == 0) reinterpret_cast<u8*>(shared)[3] = 1; if (t == 1) out[0] = shared[0];"),
                "in a race with");
  }

  TEST_CASE("sim: a barrier that not all threads reach") {
    check_fault({.statements = "if (t < 40) __syncthreads();", .threads = 64},
                "at test.hpp:1 waits for ever at a barrier that only 40 of 64 threads reach");
    check_fault({.statements = "if (t == 7) __syncthreads(); else out[t] = __shfl_xor_sync(~0U, t, 1);"},
                "waits for ever in a shuffle, which lane 7 does not execute alike");
    check_fault({.statements = "__syncwarp(0xffff);"}, "is not in its own mask");
  }

  TEST_CASE("sim: a trap or a division by zero does not end the process") {
    check_fault({.statements = "if (b == 5 && t == 3) __trap();", .blocks = 9},
                "thread 3 of block (5, 0, 0) at test.hpp:1 traps");
    check_fault({.statements = "out[t] = 5 / in[0];", .in = {0}}, "at test.hpp:1 divides an integer by zero");
    CHECK(ramp_is_right(Device::open("sim"), 1));
  }

  TEST_CASE("sim: a launch beyond the target's limits") {
    const auto error_with = [](const char* device_name, void (*change)(Launch&)) {
      Backend& backend = Device::open(device_name).backend();
      Launch launch = ramp_launch(backend.target(), 1, 64);
      change(launch);
      const RampArguments nothing_to_do;
      return error_of([&] { backend.launch(launch, &nothing_to_do, {}); });
    };
    CHECK(error_with("sim", [](Launch& l) { l.grid[1] = 65536; }) ==
          "cannot launch ramp slope=1 --target sim:sm_90: grid y is 65536, but it takes 0 to 65535");
    CHECK(error_with("sim", [](Launch& l) { l.threads = 96; }) == Holds{"threads is 96, but it takes 1 to 64"});
    CHECK(error_with("sim", [](Launch& l) { l.shared_bytes = 232448; }) == "no error");
    CHECK(error_with("sim", [](Launch& l) { l.shared_bytes = 232449; }) == Holds{"232449, but it takes 0 to 232448"});
    CHECK(error_with("sim:sm_75", [](Launch& l) { l.shared_bytes = 65537; }) == Holds{"0 to 65536"});
    const Snippet big{.statements = "__shared__ u32 a[12289]; a[t] = 1; __syncwarp(); out[t] = a[t ^ 1];"};
    CHECK(error_of([&] { big.run(Device::open("sim")); }) == Holds{"static shared memory is 49156"});
  }

  TEST_CASE("sim: shared memory starts poisoned in every block") {
    const Snippet snippet{
        .statements = "out[b] = shared[0]; shared[0] = 0;", .threads = 1, .blocks = 32, .shared_bytes = 4};
    CHECK(snippet.run(Device::open("sim")) == Words(32, 0xffffffff));
  }

  TEST_CASE("sim: the seed alone decides the order of threads") {
    const Snippet tickets{
        .statements = "out[1 + atomicAdd(out, 1)] = b * 128 + t;", .out_words = 513, .threads = 128, .blocks = 4};
    std::set<Words> orders;
    for (const char* seed : {"1", "2", "3", "1"}) {
      const ScopedVariable order("RUDAJIT_SIM_SEED", seed);
      orders.insert(tickets.run(Device::open("sim")));
    }
    CHECK(orders.size() == 3);
  }
}

}  // namespace rudajit::test
