// What librudajit-linker.so exports. It is built with the library, so C++ types may cross.
#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <string_view>

namespace rudajit {

/// A function that an object may call.
struct Import {
  template <class Result, class... Arguments>
  Import(std::string_view name, Result (*function)(Arguments...))
      : name(name), address(reinterpret_cast<void*>(function)) {}

  std::string_view name;
  void* address;
};

/// An object in memory, where it stays until the process ends.
struct LinkedObject {
  std::map<std::string, void*> symbols{};
  std::map<std::string, std::span<std::byte>> sections{};
};

struct LinkJob {
  std::string_view object;
  std::span<const Import> imports;

  LinkedObject linked{};
  std::string error{};  ///< empty on success
};

}  // namespace rudajit

extern "C" void rudajit_link(rudajit::LinkJob& job);
