#include "codegen/shared_library.hpp"

#include <dlfcn.h>
#include <link.h>

#include <filesystem>

#include "rudajit/error.hpp"

namespace rudajit {
namespace {

std::string path_of_this_code() {
  Dl_info info;
  link_map* object = nullptr;
  dladdr1(reinterpret_cast<void*>(&path_of_this_code), &info, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP);
  const bool in_program = *object->l_name == '\0';
  std::error_code ignored;  // the module is then reported as missing
  return std::filesystem::canonical(in_program ? "/proc/self/exe" : object->l_name, ignored);
}

}  // namespace

SharedLibrary::SharedLibrary(const std::string& name) : handle_(dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ == nullptr) throw Error(dlerror());
}

SharedLibrary SharedLibrary::own_module(const std::string& file_name) {
  try {
    return SharedLibrary(folder_of(folder_of(path_of_this_code())) + "/lib/" + file_name);
  } catch (const Error& error) {
    throw Error(std::string(error.what()) + ". It is built with rudajit: keep lib/ beside bin/");
  }
}

std::string SharedLibrary::path() const {
  link_map* object = nullptr;
  dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&object));
  return object->l_name;
}

void* SharedLibrary::symbol(const char* name) const {
  void* address = dlsym(handle_, name);
  if (address == nullptr) throw Error(path() + " has no function " + name);
  return address;
}

std::string folder_of(const std::string& path) { return std::filesystem::path(path).parent_path(); }

}  // namespace rudajit
