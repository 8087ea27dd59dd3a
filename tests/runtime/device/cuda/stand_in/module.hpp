// A stand-in for libcuda. It runs no kernel: it records what it is asked, and enforces the rules that cuda.h states.
#pragma once

#include <cuda.h>

#include <cstddef>
#include <map>
#include <string>
#include <vector>

namespace rudajit::test {

struct StandIn {
  struct Launched {
    std::string kernel;
    CUlaunchConfig config;
    std::vector<CUlaunchAttribute> attributes;
    void* first_argument_word;
    CUcontext context;
  };

  int version = 13000;
  std::vector<int> sms{90, 80};
  int most_threads = 64;                     ///< of every kernel
  int static_shared = 1024;                  ///< of every kernel
  bool records = true;                       ///< without it, a warm call into the driver costs next to nothing
  std::string lacking;                       ///< a function that cuGetProcAddress does not find
  std::map<std::string, CUresult> failures;  ///< by function

  std::map<std::string, int> calls;
  std::vector<Launched> launches;
  std::map<CUdeviceptr, std::vector<std::byte>> memory;
  int live_streams = 0;
  int live_graphs = 0;
};

}  // namespace rudajit::test

/// Forgets everything, and returns the new state.
extern "C" rudajit::test::StandIn* stand_in_reset();
/// For tests in Python, which cannot read the struct.
extern "C" CUstream stand_in_new_stream();
extern "C" CUstream stand_in_last_stream();
extern "C" int stand_in_calls(const char* function);
