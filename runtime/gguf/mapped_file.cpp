#include "runtime/gguf/mapped_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "cache/file.hpp"
#include "rudajit/error.hpp"

namespace rudajit::gguf {
namespace {

/// One fault maps as much as a huge page of the file, so reading a tensor makes its neighbours resident too.
constexpr std::size_t fault_reach = std::size_t{2} << 20;

[[noreturn]] void throw_errno() { throw Error(std::generic_category().message(errno)); }

}  // namespace

MappedFile::MappedFile(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a named pipe waits for a writer.
  const cache::Descriptor descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!descriptor.is_open()) throw_errno();

  struct stat status{};
  if (fstat(descriptor.number(), &status) != 0) throw_errno();
  if (S_ISDIR(status.st_mode)) throw Error("this is a folder, not a GGUF file");
  if (!S_ISREG(status.st_mode)) throw Error("this is a pipe or a device; a model must be a regular file");
  size_ = static_cast<std::size_t>(status.st_size);
  if (size_ == 0) return;

  void* start = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, descriptor.number(), 0);
  if (start == MAP_FAILED) throw_errno();
  start_.reset(static_cast<std::byte*>(start), [size = size_](std::byte* mapped) { munmap(mapped, size); });
}

void MappedFile::release(std::span<const std::byte> part) const {
  const auto offset = static_cast<std::size_t>(part.data() - start_.get());
  const std::size_t first = offset / fault_reach * fault_reach;
  const std::size_t end = std::min(size_, ((offset + part.size()) / fault_reach + 1) * fault_reach);
  madvise(start_.get() + first, end - first, MADV_DONTNEED);
}

}  // namespace rudajit::gguf
