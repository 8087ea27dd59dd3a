// The simulator is stricter than the hardware: misuses of the PTX wrappers that it must refuse.
#include "faults.hpp"
#include "support/devices.hpp"

namespace rudajit::test {
namespace {

/// The statements see `full`, an mbarrier for that many arrivals, and `tile`, 2,048 bytes of shared memory.
Snippet with_barrier(int arrivals, const std::string& statements, int threads = 64) {
  return {.statements =
              "u64* full = reinterpret_cast<u64*>(shared); u32* tile = shared + 256;"
              "if (t == 0) ptx::barrier_init(full, " +
              std::to_string(arrivals) + "); ptx::sync_block();" + statements,
          .in = Words(512, 0x3c003c00),
          .out_words = 128,
          .threads = threads,
          .shared_bytes = 3072,
          .arch_specific = true};
}

/// The statements also see `multiply()`, which starts a wgmma of ones into `sums`, once the tile has come.
Snippet with_tile(const std::string& statements, int threads = 128) {
  return with_barrier(1, R"(
      if (t == 0) ptx::copy_bulk(tile, in, 2048, full);
      ptx::barrier_wait(full, 0);
      float sums[8] = {};
      const auto multiply = [&] {
        ptx::wgmma<types::float16>(sums, {in[0], in[0], in[0], in[0]}, reinterpret_cast<u8*>(tile), 0);
      };)" + statements,
                      threads);
}

}  // namespace

TEST_SUITE("host compiler") {
  TEST_CASE("sim: an asynchronous copy lands only at its wait") {
    const std::string start = "ptx::copy_async(tile + 4 * t, in + 4 * t);";
    check_fault(with_barrier(64, start + "out[t] = tile[4 * t];"),
                "before the wait for an asynchronous write by thread");
    check_fault(
        with_barrier(64, start + "ptx::barrier_arrive_after_copies(full); ptx::sync_block(); out[t] = tile[4 * t];"),
        "in a race with the write by an asynchronous copy");
    check_fault(
        with_barrier(1, "if (t == 0) ptx::copy_bulk(tile, in, 256, full); ptx::sync_block(); out[t] = tile[t];"),
        "in a race with the write by an asynchronous copy");
    check_fault(with_barrier(1, "if (t == 0) ptx::copy_bulk(tile, in, 256, full);"), "nobody has waited for");
    check_fault(with_barrier(64, start), "that it has not waited for");
    const std::string twice =
        start + "ptx::copy_commit(); ptx::copy_async(tile + 256 + 4 * t, in); ptx::copy_commit();";
    check_fault(with_barrier(1, twice + "ptx::copy_wait<1>(); out[t] = tile[256 + 4 * t];"), "before the wait");
    check_fault(with_barrier(1, twice + "ptx::copy_wait<0>(); out[t] = tile[4 * (t ^ 1)];"), "in a race with");
  }

  TEST_CASE("sim: a stage that is filled again before every reader has let go of it") {
    check_fault(with_barrier(1, R"(
        if (t == 0) ptx::copy_bulk(tile, in, 256, full);
        ptx::barrier_wait(full, 0);
        out[t] = tile[t];
        ptx::sync_warp();
        if (t == 0) ptx::copy_bulk(tile, in, 256, full);
        if (t == 0) ptx::barrier_wait(full, 1);)"),
                "in a race with");
  }

  TEST_CASE("sim: an mbarrier that is short of arrivals, or not there") {
    check_fault(with_barrier(3, "if (t % 32 == 0) ptx::barrier_arrive(full); ptx::barrier_wait(full, 0);"),
                "waits for ever at an mbarrier whose phase 0 has had 2 of 3 arrivals");
    check_fault(with_barrier(1, "ptx::barrier_wait(full + 1, 0);"), "not initialised");
    check_fault(with_barrier(1, "if (t == 0) shared[1] = 0; ptx::sync_block(); ptx::barrier_wait(full, 1);"),
                "overwritten");
  }

  TEST_CASE("sim: copies and prefetches are checked like any access") {
    check_fault(with_barrier(1, "if (t == 0) ptx::copy_bulk(tile, in, 24, full);"), "bulk copy of 24 bytes");
    check_fault(with_barrier(1, "if (t == 0) ptx::copy_bulk(tile, in + 4, 2048, full);"), "outside every buffer");
    check_fault(with_barrier(1, "if (t == 0) ptx::copy_bulk(tile + 4, in, 2048, full);"), "out of bounds");
    check_fault(with_barrier(1, "ptx::copy_async(tile + 4 * t, in + 1);"), "misaligned");
    check_fault(with_barrier(1, "out[t] = ptx::load_matrices(tile + 2).word[0];"), "ldmatrix needs a multiple of 16");
    check_fault(with_barrier(1, "ptx::prefetch_range(reinterpret_cast<const u8*>(in), 2064, t);"),
                "outside every buffer");
  }

  TEST_CASE("sim: a tensor-core instruction that not all lanes execute") {
    const std::string mma = "float sums[4] = {}; ptx::mma<types::float16>(sums, {0, 0, 0, 0}, 0, 0);";
    check_fault({.statements = "if (t >= 30) return;" + mma}, "only 30 lanes execute mma");
    check_fault(with_tile("ptx::wgmma_fence();", 64), "incomplete group of warps");
  }

  TEST_CASE("sim: wgmma's sums change only at its wait") {
    const Snippet snippet = with_tile(R"(
        ptx::wgmma_fence();
        multiply();
        ptx::wgmma_commit();
        multiply();
        ptx::wgmma_commit();
        out[t] = sums[0];
        ptx::wgmma_wait<1>();
        out[t] = 100 * out[t] + sums[0];
        ptx::wgmma_wait<0>();
        out[t] = 100 * out[t] + sums[0];)");
    CHECK(snippet.run(Device::open("sim")) == Words(128, 1632));
  }

  TEST_CASE("sim: misuses of wgmma") {
    const std::string start = "ptx::wgmma_fence(); multiply(); ptx::wgmma_commit();";
    check_fault(with_tile("multiply();"), "no wgmma.fence");
    check_fault(with_tile(start), "never waited for");
    check_fault(
        with_tile(start + "ptx::sync_block(); if (t == 0) tile[0] = 0; ptx::sync_block(); ptx::wgmma_wait<0>();"),
        "before the wait for an asynchronous read");
    check_fault(with_tile("if (t == 0) tile[0] = 0; ptx::sync_block();" + start), "no proxy fence");
    check_fault(with_tile("if (t < 128) ptx::shrink_registers<48>(); else ptx::grow_registers<232>();", 384),
                "waits for ever for more registers");
  }

  TEST_CASE("sim: an overlapping launch that does not wait for the earlier ones") {
    const std::string early = "before waiting for earlier launches";
    check_fault({.statements = "out[t] = 1; ptx::wait_for_earlier_launches();", .overlaps = true}, early);
    check_fault({.statements = "const u32 x = in[0]; ptx::wait_for_earlier_launches(); out[t] = x;",
                 .in = {1},
                 .overlaps = true},
                early);
    check_fault({.statements = "if (t < 32) ptx::wait_for_earlier_launches(); out[t % 32] = 1;",
                 .threads = 64,
                 .overlaps = true},
                early);

    const Device sim = Device::open("sim");
    const DeviceArray<std::uint32_t> buffer(sim, 32);
    const Snippet reader{.statements = "ptx::copy_async(shared, in); ptx::copy_commit(); ptx::copy_wait<0>();",
                         .threads = 1,
                         .shared_bytes = 16,
                         .overlaps = true};
    Snippet{.statements = "out[t] = 1;"}.launch(sim, nullptr, buffer.data());
    CHECK(error_of([&] { reader.launch(sim, buffer.data(), nullptr); }) == Holds{early});
    sim.synchronize();
    CHECK_NOTHROW(reader.launch(sim, buffer.data(), nullptr));
  }
}

}  // namespace rudajit::test
