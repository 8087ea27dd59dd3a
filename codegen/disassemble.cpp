#include "codegen/disassemble.hpp"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "rudajit/error.hpp"

namespace rudajit {
namespace {

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

File memory_file(std::string_view bytes) {
  File file(fdopen(memfd_create("rudajit", MFD_CLOEXEC), "w+"), std::fclose);
  if (!file || std::fwrite(bytes.begin(), 1, bytes.size(), file.get()) != bytes.size() ||
      std::fflush(file.get()) != 0) {
    throw Error("cannot make a file in memory: " + std::generic_category().message(errno));
  }
  return file;
}

std::string contents(const File& file) {
  std::string bytes(lseek(fileno(file.get()), 0, SEEK_END), '\0');
  bytes.resize(std::max<ssize_t>(0, pread(fileno(file.get()), bytes.data(), bytes.size(), 0)));
  return bytes;
}

}  // namespace

std::string disassemble_cubin(std::string_view cubin) {
  const File input = memory_file(cubin);
  const File output = memory_file("");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, fileno(input.get()), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, fileno(output.get()), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, fileno(output.get()), STDERR_FILENO);
  std::array<std::string, 3> words{"nvdisasm", "--print-code", "/dev/stdin"};
  const std::array<char*, 4> arguments{words[0].data(), words[1].data(), words[2].data(), nullptr};
  pid_t child = 0;
  const int error = posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    throw Error("cannot run nvdisasm: " + std::generic_category().message(error) +
                ". It comes with the CUDA toolkit, and in NVIDIA's nvidia-cuda-nvdisasm wheel");
  }

  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
  if (status != 0) throw Error("nvdisasm failed: " + contents(output));
  return contents(output);
}

}  // namespace rudajit
